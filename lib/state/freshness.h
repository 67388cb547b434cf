// How recent a state is, on this process's monotonic clock.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

namespace mirrorbus::state {

struct Freshness {
  using Time = std::chrono::steady_clock::time_point;
  // For the publisher's own state, which is the newest at any moment.
  static constexpr Time kAlways = Time::max();

  // When the state was last known to be its publisher's newest.
  Time as_of = Time::min();
  // The publisher's microseconds since 1970, less those of our monotonic clock.
  std::optional<int64_t> publisher_clock;

  bool known() const { return as_of != Time::min(); }
  // Merges in a later report on the same state, or a report on a newer state.
  void Update(const Freshness& later) {
    as_of = std::max(as_of, later.as_of);
    if (later.publisher_clock) publisher_clock = later.publisher_clock;
  }
};

}  // namespace mirrorbus::state
