// Time that passes only while a broker serves, so that its own trouble uses up no client's timeout.
#pragma once

#include <algorithm>
#include <chrono>

#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::broker {

// The times that this clock gives compare only with each other, and not with the steady clock.
class ServingClock {
 public:
  // A broker that is later than this for a timer was paused or stalled.
  static constexpr Duration kLeastPause = std::chrono::milliseconds(250);

  explicit ServingClock(wire::Time now) : start_(now), observed_(now) {}

  wire::Time start() const { return start_; }
  bool stopped() const { return stopped_; }  // The broker serves nobody.
  wire::Time At(wire::Time now) const { return (stopped_ ? observed_ : now) - lost_; }

  // The broker runs at `now`, and was to run by `due`.
  void Observe(wire::Time now, wire::Time due) {
    const wire::Time expected = stopped_ ? observed_ : std::max(observed_, due);
    if (now > expected && (stopped_ || now - expected > kLeastPause)) lost_ += now - expected;
    observed_ = now;
  }
  // Takes effect from the last Observe.
  void SetStopped(bool stopped) { stopped_ = stopped; }

 private:
  const wire::Time start_;
  wire::Time observed_;
  Duration lost_{};
  bool stopped_ = false;
};

}  // namespace mirrorbus::broker
