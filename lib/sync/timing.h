// Round trips and back-off.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::sync {

using wire::kNever;
using wire::Time;

// A silent peer is given up on after this many heartbeats.
inline constexpr int kBeatsPerTimeout = 6;

// How long to wait for an answer, from the round trips seen so far.
class RetryTimer {
 public:
  static constexpr Duration kLeast = std::chrono::milliseconds(100);
  static constexpr Duration kMost = std::chrono::seconds(2);

  // Only for messages that were sent once: otherwise the answer could be to either copy.
  void Measure(Duration round_trip) {
    if (smoothed_ == Duration::zero()) smoothed_ = round_trip;
    variation_ += (std::chrono::abs(smoothed_ - round_trip) - variation_) / 4;
    smoothed_ += (round_trip - smoothed_) / 8;
    timeout_ = std::clamp(2 * smoothed_ + 4 * variation_, kLeast, kMost);
  }
  void BackOff() { timeout_ = std::min(2 * timeout_, kMost); }
  Duration timeout() const { return timeout_; }

 private:
  Duration smoothed_{};
  Duration variation_{};
  Duration timeout_ = std::chrono::milliseconds(250);
};

}  // namespace mirrorbus::sync
