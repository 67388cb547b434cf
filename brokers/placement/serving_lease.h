// Whether a broker may serve clients. A member of a cluster may only while its lease holds, since
// another member may have its topics after that.
#pragma once

#include <utility>

#include "lib/wire/message.h"

namespace mirrorbus::broker {

class ServingLease {
 public:
  // A lease that is `needed` starts lapsed. Otherwise it has no end.
  explicit ServingLease(bool needed)
      : until_(needed ? wire::Time() : wire::kNever), lapsed_(needed) {}

  bool lapsed() const { return lapsed_; }
  wire::Time until() const { return until_; }
  wire::Time Deadline() const { return lapsed_ ? wire::kNever : until_; }

  // A renewal that comes too late leaves it lapsed.
  void Renew(wire::Time until, wire::Time now) {
    until_ = until;
    lapsed_ &= now >= until;
  }
  // True once each time that it runs out.
  bool Lapses(wire::Time now) { return now >= until_ && !std::exchange(lapsed_, true); }

 private:
  wire::Time until_;
  bool lapsed_;
};

}  // namespace mirrorbus::broker
