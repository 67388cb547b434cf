// How long a client whose writes were just stored goes without frames that confirm none of its own.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::broker {

// When many clients write, each is in only some of the batches, and a frame for each of the others
// would multiply everyone's work. Those frames are held back, and merge with the one that confirms
// the client's next write. A client that only reads, or is one of few writers, never waits.
class WriterPacing {
 public:
  static constexpr int64_t kLeastWriters = 16;
  static constexpr Duration kHoldPerWriter = std::chrono::microseconds(300);
  static constexpr Duration kLongestHold = std::chrono::milliseconds(15);

  // A commit changed the records of this many clients. Returns how long to hold their frames.
  Duration OnCommit(int64_t writers, wire::Time now) {
    const bool follows = now - kLongestHold <= std::exchange(last_commit_, now);
    const int64_t former = std::exchange(last_writers_, writers);
    const int64_t crowd = writers + (follows ? former : 0);
    return crowd < kLeastWriters ? Duration::zero()
                                 : std::min(kHoldPerWriter * crowd, kLongestHold);
  }

 private:
  int64_t last_writers_ = 0;
  wire::Time last_commit_;
};

}  // namespace mirrorbus::broker
