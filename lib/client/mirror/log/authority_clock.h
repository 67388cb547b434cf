// A lower bound on the authority's clock, from the readings in a client's record. A deadline that
// is put in those terms can come early, but never late.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::client {

class AuthorityClock {
 public:
  static constexpr Duration kMaxSampleAge = std::chrono::seconds(60);

  // Takes a verified state's ClientRecord.clock, and returns whether that is a new reading. The
  // first that it is shown may be of any age, or another authority's. One that is not `prompt` came
  // long after it was asked for, so it gives a loose bound.
  bool Observe(uint64_t epoch, int64_t reading, bool prompt, wire::Time now) {
    if (std::exchange(epoch_, epoch) != epoch) Forget();
    if (std::exchange(last_reading_, reading).value_or(reading) == reading) return false;
    if (!Known(now)) {
      sample_.reset();
      if (!prompt && !std::exchange(passed_over_, true)) return true;
    }
    passed_over_ = false;
    if (!sample_ || reading > BoundAt(now) || (prompt && now - sample_->seen_at > kMaxSampleAge))
      sample_ = {reading, now};
    last_seen_ = now;
    return true;
  }
  void Forget() {
    last_reading_.reset();
    sample_.reset();
  }

  uint64_t epoch() const { return epoch_; }
  bool Known(wire::Time now) const { return sample_ && now - last_seen_ <= kMaxSampleAge; }
  // In microseconds. It allows for the authority's clock being slower by a thousandth.
  int64_t BoundAt(wire::Time time) const {
    const int64_t since = (time - sample_->seen_at) / std::chrono::microseconds(1);
    const int64_t step = since - since / 1000;
    return step > 0 && sample_->reading > INT64_MAX - step ? INT64_MAX : sample_->reading + step;
  }

 private:
  struct ClockReading {
    int64_t reading = 0;
    wire::Time seen_at;
  };
  uint64_t epoch_ = 0;
  std::optional<int64_t> last_reading_;
  std::optional<ClockReading> sample_;
  wire::Time last_seen_;
  bool passed_over_ = false;  // A late reading has been ignored, so the next one is used.
};

}  // namespace mirrorbus::client
