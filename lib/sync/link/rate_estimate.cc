#include "lib/sync/link/rate_estimate.h"

namespace mirrorbus::sync {
namespace {

// The least delay includes the time of a message of at least this size.
constexpr size_t kSmallMessageBytes = 256;
// A shaper lets a burst through at any speed. So a flight is evidence for no more than this many
// times its size in a round trip.
constexpr double kMostGrowth = 32;

}  // namespace

void RateEstimate::Add(const Delivery& sample, Duration round_trip) {
  if (sample.earliest >= last_arrival_) {  // The path was idle.
    former_ = latest_ = {};
    free_bytes_ = std::max(sample.timed_bytes, kSmallMessageBytes);
    last_arrival_ = sample.earliest;
  } else if (latest_.time >= kRateInterval) {
    if (former_.bytes != 0) free_bytes_ = 0;
    former_ = std::exchange(latest_, {});
  }
  latest_.bytes += sample.bytes;
  latest_.time += std::max(sample.arrival - last_arrival_, Duration::zero());
  last_arrival_ = std::max(last_arrival_, sample.arrival);

  const size_t bytes = former_.bytes + latest_.bytes;
  const Duration time = former_.time + latest_.time + kTimeNoise;
  const double measured =
      std::max(static_cast<double>(bytes - std::min(bytes, free_bytes_)) / Seconds(time),
               static_cast<double>(bytes) / Seconds(time + round_trip));
  const double credible = std::min(measured, kMostGrowth * static_cast<double>(sample.flight) /
                                                 Seconds(std::max(round_trip, kLeastRoundTrip)));
  if (sample.queued && time >= kLeastTimeToLowerRate) {
    rate_ = arrival_rate_ = limit_ = credible;
    flight_ = sample.flight;
  } else {
    const double carried =
        static_cast<double>(sample.flight) / Seconds(sample.round_trip + kTimeNoise);
    rate_ = std::max({rate_, credible, carried});
    arrival_rate_ = std::max(arrival_rate_, credible);
    flight_ = std::max(flight_, sample.flight);
  }
}

}  // namespace mirrorbus::sync
