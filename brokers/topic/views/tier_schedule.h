// When each tier of a view may next be sent.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <utility>
#include <vector>

#include "lib/sync/timing.h"
#include "mirrorbus/tier.h"

namespace mirrorbus::broker {

// A tier goes at most once in each of its intervals. Those are counted from the clock's origin, so
// that subscribers take a tier at the same commits, and share its sections.
//
// A far tier whose frame kept the next one waiting then rests, for kRestFactor times its share of
// that wait. So it yields most of a full link to nearer tiers, and yet always comes again.
class TierSchedule {
 public:
  static constexpr int kRestFactor = 4;

  TierSchedule() { due_.fill(sync::Time::min()); }

  // A tier whose interval gets shorter is due at once.
  void SetIntervals(const std::vector<Duration>& intervals) {
    for (size_t tier = 0; tier < intervals.size(); ++tier) {
      if (intervals[tier] < std::exchange(intervals_[tier], intervals[tier]))
        due_[tier] = sync::Time::min();
    }
  }

  sync::Time due(size_t tier) const { return due_[tier]; }
  // A tier that is due waits for the next commit's frame until this time, and then gets its own.
  sync::Time DueAlone(size_t tier) const { return due_[tier] + sync::kTierCommitWait; }

  // A frame of `frame_bytes` has gone, with so many bytes for each tier.
  void OnSent(std::span<const size_t> tier_bytes, size_t frame_bytes, sync::Time now) {
    shares_ = {};
    size_t far_bytes = 0;
    for (size_t tier = 0; tier < tier_bytes.size(); ++tier) {
      if (tier != 0 && tier_bytes[tier] == 0) continue;
      const Duration interval = intervals_[tier];
      due_[tier] =
          interval == Duration::zero() ? now : now + interval - now.time_since_epoch() % interval;
      if (tier == 0) continue;
      // A tier cannot go without those before it, so it answers for their bytes too.
      far_bytes += tier_bytes[tier];
      shares_[tier] = static_cast<double>(far_bytes) / static_cast<double>(frame_bytes);
    }
  }

  // The link has kept the frame after that one waiting for so long, until now.
  void OnWaited(Duration wait, sync::Time now) {
    const std::array<double, kMaxTiers> shares = std::exchange(shares_, {});
    for (size_t tier = 1; tier < kMaxTiers && wait > sync::kSpareTime; ++tier) {
      if (shares[tier] == 0) continue;
      const auto rest =
          std::chrono::ceil<Duration>(kRestFactor * shares[tier] * (wait - sync::kSpareTime));
      due_[tier] = std::max(due_[tier], now + std::min(rest, sync::kMostTierRest));
    }
  }

 private:
  std::array<Duration, kMaxTiers> intervals_{};
  std::array<sync::Time, kMaxTiers> due_;
  std::array<double, kMaxTiers> shares_{};  // Of the last frame's bytes.
};

}  // namespace mirrorbus::broker
