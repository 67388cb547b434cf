// How a peer's monotonic clock relates to ours, from the quickest recent message in each direction.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/state/freshness.h"
#include "lib/sync/timing.h"
#include "mirrorbus/link_stats.h"
#include "wire_generated.h"

namespace mirrorbus::sync {

// Conversions to and from envelopes. The result of PeerTime is on the peer's clock. A sender's
// times count from an `origin` of its choice, and are shorter the later that is.
int64_t ToWire(Time time, Time origin = {});
Time PeerTime(int64_t micros);
fb::Freshness ToWire(const state::Freshness& freshness, Time now, Time origin = {});
fb::ClientLink ToWire(ClientId client, const ClientLink& link);
ClientLink FromWire(const fb::ClientLink& link);

// A *delay* is a message's arrival on its receiver's clock, less its departure on its sender's. It
// includes the offset between the clocks, which cancels in a round trip and in the difference of
// two delays. The offset itself is right to within half a round trip.
class PeerClock {
 public:
  explicit PeerClock(Time now) : next_period_(now + kLeastClockPeriod) {}

  // Each returns how much longer the message took than the quickest in its direction.
  Duration OnOutboundDelay(Duration delay) { return outbound_.Add(delay); }
  Duration OnInboundDelay(Duration delay) { return inbound_.Add(delay); }

  bool known() const { return outbound_.known() && inbound_.known(); }
  // The round trip with no queue on the way. Zero until it is known.
  Duration least_round_trip() const;
  // When, on the peer's clock, a small message that left at `sent_at` would arrive.
  Time EarliestArrival(Time sent_at) const { return sent_at + outbound_.least(); }
  // Converts a peer's freshness to our clock. The result is unknown until known() is true.
  state::Freshness FromWire(int64_t as_of, int64_t clock, Time now) const;

  // Old delays are forgotten a period at a time, since clocks drift and routes change. If no
  // message of this period was as quick as before, the cause may be our own queue: then one has to
  // be timed on an empty path before the period ends.
  bool PeriodIsOver(Time now) const { return now >= next_period_; }
  bool NeedsEmptyPath() const;
  void StartPeriod(Time now);

 private:
  // The least delay of this period and the one before.
  struct LeastDelay {
    Duration former = Duration::max();
    Duration latest = Duration::max();

    Duration least() const { return std::min(former, latest); }
    bool known() const { return least() != Duration::max(); }
    Duration Add(Duration delay) {
      latest = std::min(latest, delay);
      return delay - least();
    }
    void StartPeriod() {
      if (latest != Duration::max()) former = std::exchange(latest, Duration::max());
    }
  };

  LeastDelay outbound_;
  LeastDelay inbound_;
  Time next_period_;
};

}  // namespace mirrorbus::sync
