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
  // Takes in later news of the same state, or that of a newer one.
  void Update(const Freshness& news) {
    as_of = std::max(as_of, news.as_of);
    if (news.publisher_clock) publisher_clock = news.publisher_clock;
  }
};

}  // namespace mirrorbus::state
