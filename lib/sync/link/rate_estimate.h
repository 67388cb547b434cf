// The bytes a second that a path delivers, from when the peer says that it read each message.
#pragma once

#include <cstddef>

#include "lib/sync/timing.h"

namespace mirrorbus::sync {

// Bytes over the time that they took is never more than the path can carry, so any sample may raise
// the estimate. Only one that waited in a queue shows the path's limit, and may lower it.
class RateEstimate {
 public:
  // The messages that one ack covers. Times are on the peer's clock.
  struct Delivery {
    size_t bytes = 0;
    size_t flight = 0;       // The most that was in flight when one of them left.
    size_t timed_bytes = 0;  // Their time is part of the least delay.
    Duration round_trip{};   // Of the last message.
    Time earliest;           // When the first would have arrived, had it been small and alone.
    Time arrival;            // Of the last message.
    bool queued = false;
  };

  void Add(const Delivery& sample, Duration round_trip);

  // Zero until something has been delivered.
  double rate() const { return rate_; }
  // The same by times of arrival alone. It rises later than rate(), which can be twice too high
  // while small messages follow a long one and no queue forms.
  double arrival_rate() const { return arrival_rate_; }
  // The bytes that were in flight when rate() was measured.
  size_t flight() const { return flight_; }
  // The rate when the path last had a queue, or zero if it never had.
  double limit() const { return limit_; }
  Time last_arrival() const { return last_arrival_; }

 private:
  // Part of a spell in which the path was never idle.
  struct BusyInterval {
    size_t bytes = 0;
    Duration time{};
  };

  double rate_ = 0;
  double limit_ = 0;
  size_t flight_ = 0;
  Time last_arrival_ = Time::min();
  BusyInterval former_;
  BusyInterval latest_;
  size_t free_bytes_ = 0;
  double arrival_rate_ = 0;
};

inline double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace mirrorbus::sync
