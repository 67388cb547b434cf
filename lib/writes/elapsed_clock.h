// The clock by which a write's deadline is kept, on a client and on the authority alike.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "lib/transport/network.h"

namespace mirrorbus::client {

// The steady clock stops while a machine sleeps, and the wall clock can be set back. This one does
// neither: it is the steady clock plus the greatest lead that the wall clock has had over it.
class ElapsedClock {
 public:
  explicit ElapsedClock(transport::Network& network) : network_(network) {}

  // In microseconds, above 0. Readings of two different ElapsedClocks cannot be compared.
  int64_t Now() {
    const int64_t wall = network_.WallMicros();
    const int64_t steady =
        std::chrono::floor<std::chrono::microseconds>(network_.Now().time_since_epoch()).count();
    lead_ = std::max({lead_, wall - steady, 1 - steady});
    return steady + lead_;
  }

 private:
  transport::Network& network_;
  int64_t lead_ = INT64_MIN;
};

}  // namespace mirrorbus::client
