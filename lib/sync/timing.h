// Heartbeats, back-off, and how long an interrupted transfer is remembered.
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

// Both ends keep what an unfinished transfer needs for this long after it last moved.
inline constexpr Duration kTransferLife = std::chrono::seconds(60);

// How long to wait for an answer: two round trips, and a margin that doubles at each repeat.
class RetryTimer {
 public:
  static constexpr Duration kLeast = std::chrono::milliseconds(100);
  static constexpr Duration kMost = std::chrono::seconds(2);

  void Reset() { margin_ = kLeast; }
  void BackOff() { margin_ = std::min(2 * margin_, kMost); }
  Duration Timeout(Duration round_trip) const { return 2 * round_trip + margin_; }

 private:
  Duration margin_ = kLeast;
};

}  // namespace mirrorbus::sync
