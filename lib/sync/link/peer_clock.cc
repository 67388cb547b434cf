#include "lib/sync/link/peer_clock.h"

namespace mirrorbus::sync {
namespace {

// What a peer says is cut to these, so that no sum overflows: 35 years, and 36,000.
constexpr int64_t kMostPeerMicros = int64_t{1} << 50;
constexpr int64_t kMostClockMicros = int64_t{1} << 60;

int64_t MicrosOf(Duration duration) {
  return std::chrono::floor<std::chrono::microseconds>(duration).count();
}

}  // namespace

int64_t ToWire(Time time, Time origin) {
  return MicrosOf(time.time_since_epoch()) - MicrosOf(origin.time_since_epoch());
}

Time PeerTime(int64_t micros) {
  return Time(std::chrono::microseconds(std::clamp(micros, -kMostPeerMicros, kMostPeerMicros)));
}

fb::Freshness ToWire(const state::Freshness& freshness, Time now, Time origin) {
  int64_t as_of = 0;
  if (freshness.known()) {
    as_of = ToWire(std::min(freshness.as_of, now), origin);
    if (as_of == 0) as_of = -1;  // 0 stands for none, and an earlier time is still true.
  }
  return {as_of, freshness.publisher_clock ? *freshness.publisher_clock + ToWire(origin) : 0};
}

fb::ClientLink ToWire(ClientId client, const ClientLink& link) {
  return {static_cast<uint64_t>(client), static_cast<uint64_t>(MicrosOf(link.round_trip)),
          static_cast<uint64_t>(MicrosOf(link.lag))};
}

ClientLink FromWire(const fb::ClientLink& link) {
  const auto read = [](uint64_t micros) {
    return std::chrono::microseconds(std::min<uint64_t>(micros, kMostPeerMicros));
  };
  return {read(link.round_trip_us()), read(link.lag_us())};
}

Duration PeerClock::least_round_trip() const {
  if (!known()) return Duration::zero();
  return std::clamp(outbound_.least() + inbound_.least(), Duration::zero(), kMostRoundTrip);
}

state::Freshness PeerClock::FromWire(int64_t as_of, int64_t clock, Time now) const {
  state::Freshness freshness;
  if (!known()) return freshness;
  const Duration peer_ahead = (outbound_.least() - inbound_.least()) / 2;
  if (as_of != 0) freshness.as_of = std::min(PeerTime(as_of) - peer_ahead, now);
  if (clock != 0) {
    freshness.publisher_clock =
        std::clamp(clock, -kMostClockMicros, kMostClockMicros) + MicrosOf(peer_ahead);
  }
  return freshness;
}

bool PeerClock::NeedsEmptyPath() const {
  return outbound_.latest != Duration::max() && outbound_.former != Duration::max() &&
         outbound_.latest - outbound_.former > kDelayNoise + least_round_trip() / 16;
}

void PeerClock::StartPeriod(Time now) {
  outbound_.StartPeriod();
  inbound_.StartPeriod();
  next_period_ = now + std::max(kLeastClockPeriod, kRoundTripsPerClockPeriod * least_round_trip());
}

}  // namespace mirrorbus::sync
