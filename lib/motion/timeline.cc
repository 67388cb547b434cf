#include "lib/motion/timeline.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

namespace mirrorbus::motion {
namespace {

constexpr Micros kFirstInterval = kSecond / 20;
// A longer time between frames is a pause or an outage, and nothing is taken to move through it.
constexpr Micros kLongestGap = 2 * kSecond;
// The interval is the median of this many gaps.
constexpr size_t kGapsKept = 15;
// The delay covers this many frames, none older than kFrameMemory, but for the latest 1 in 32.
constexpr size_t kFramesKept = 64;
constexpr size_t kFramesPerOutlier = 32;
constexpr Micros kFrameMemory = 10 * kSecond;
// A later frame has waited out an outage, and says nothing of the link.
constexpr Micros kMostLateness = 5 * kSecond;
// The most delay, beyond the median lateness.
constexpr Micros kMostBuffer = 2 * kSecond;
// An error in the moment shrinks with these time constants. Running out of frames is the worse
// fault, so the moment slows down sooner than it speeds up. A larger error than the last is jumped.
constexpr Micros kTimeToSlowDown = kSecond / 2;
constexpr Micros kTimeToCatchUp = 2 * kSecond;
constexpr Micros kMostError = 3 * kSecond;

Micros AtRank(std::vector<Micros> values, size_t rank) {
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  return values[rank];
}

}  // namespace

Timeline::Timeline(uint64_t commit, Micros time, Micros age)
    : commit_(commit),
      newest_(time),
      interval_(kFirstInterval),
      delay_(std::clamp<Micros>(age, 0, kLongestGap) + 2 * kFirstInterval) {}

Timeline::Timeline(const Timeline& nearest, Micros time)
    : commit_(nearest.commit_),
      newest_(time),
      interval_(nearest.interval_),
      delay_(nearest.delay_),
      moment_(nearest.moment_) {}

Micros Timeline::OnChange(uint64_t commit, Micros time, Micros known, bool moving) {
  changed_ = true;
  moving_ |= moving;
  const Micros gap = time - known;
  // A long gap hides movement only if commits were merged in it, and the entity was on its way.
  const bool merged = moving && commit > commit_ + 1 && gap <= kLongestGap;
  return 2 * gap <= 3 * interval_ || merged ? known : time - interval_;
}

void Timeline::OnCommit(uint64_t commit, Micros time, std::optional<Micros> now) {
  const bool changed = std::exchange(changed_, false);
  const bool moving = std::exchange(moving_, false);
  if (time <= newest_) return;
  // Where nothing moves, a view gets few frames, so those gaps are not its rate.
  const Micros gap = moving && time - newest_ <= kLongestGap ? time - newest_ : 0;
  // Frames that come in a bunch were held up with its first, so one stall counts only once.
  const bool bunched = now && 2 * (*now - std::exchange(arrived_, *now)) < time - newest_;
  newest_ = time;
  commit_ = commit;
  if (gap != 0) {
    gaps_.push_back(gap);
    if (gaps_.size() > kGapsKept) gaps_.pop_front();
    interval_ = AtRank({gaps_.begin(), gaps_.end()}, (gaps_.size() - 1) / 2);
  }
  if (!changed || !now || bunched || std::abs(*now - time) > kMostLateness) return;
  frames_.push_back({time, *now - time, gap});
  while (frames_.size() > kFramesKept || frames_.front().time < time - kFrameMemory)
    frames_.pop_front();
  ChooseDelay();
}

// A frame is in time if it arrives before the moment passes the frame before it.
void Timeline::ChooseDelay() {
  std::vector<Micros> latenesses;
  std::vector<Micros> needs;
  for (const LateFrame& frame : frames_) {
    latenesses.push_back(frame.lateness);
    needs.push_back(frame.lateness +
                    (frame.gap != 0 ? std::min(frame.gap, 4 * interval_) : interval_));
  }
  const size_t last = frames_.size() - 1;
  delay_ = std::min(AtRank(std::move(needs), last - last / kFramesPerOutlier) + interval_ / 4,
                    AtRank(std::move(latenesses), last / 2) + kMostBuffer);
}

void Timeline::Advance(Micros elapsed, Micros now) {
  const Micros target = now - delay_;
  const Micros error = moment_ ? target - *moment_ - elapsed : 0;
  if (!moment_ || std::abs(error) > kMostError) {
    moment_ = target;
  } else if (error > 0) {
    *moment_ +=
        elapsed + std::min(error * std::min(elapsed, kTimeToCatchUp) / kTimeToCatchUp, elapsed / 4);
  } else {
    *moment_ += elapsed - std::min(-error * std::min(elapsed, kTimeToSlowDown) / kTimeToSlowDown,
                                   elapsed / 2);
  }
}

}  // namespace mirrorbus::motion
