#include "lib/motion/track.h"

#include <algorithm>
#include <utility>

namespace mirrorbus::motion {

Micros Track::NotBeforeLast(Micros time) const {
  return samples_.empty() ? time : std::max(time, last_time());
}

void Track::Appear(Micros time, FieldValues values) {
  time = NotBeforeLast(time);
  samples_.push_back({.start = time, .time = time, .values = std::move(values)});
}

void Track::Change(const ChosenFields& fields, Timeline& timeline, uint64_t commit, Micros time,
                   FieldValues values) {
  const TrackSample& last = samples_.back();
  if (values == last.values) return;
  const Micros known = std::max(last.time, timeline.newest());
  if (time <= known) return Appear(time, std::move(values));
  const bool moving = last.changed && last.time == known;
  Micros start = timeline.OnChange(commit, time, known, moving);
  if (fields.IsTeleport(last.values, values, static_cast<double>(time - start) / kSecond))
    start = time;
  const bool continues = start == last.time && last.start < last.time;
  samples_.push_back({start, time, /*changed=*/true, continues, /*gone=*/false, std::move(values)});
}

void Track::Vanish(Micros time) {
  Appear(time, {});
  samples_.back().gone = true;
}

size_t Track::Prune(Micros horizon) {
  // Samples go a quarter at a time, so that each is moved only a few times.
  size_t count = samples_.size() / 4;
  if (count == 0) return 0;
  const bool needed = samples_[count].time > horizon;
  if (needed && samples_.size() < kMaxSamples) return 0;
  samples_.erase(samples_.begin(), samples_.begin() + count);
  samples_.front().start = samples_.front().time = kLongAgo;
  return needed ? count : 0;
}

bool Track::Read(const ChosenFields& fields, const Timeline& timeline, Micros moment,
                 Micros max_extrapolation, detail::Record& out) const {
  const auto next = std::ranges::upper_bound(samples_, moment, {}, &TrackSample::time);
  if (next == samples_.begin() || next[-1].gone) return false;
  const TrackSample& last = next[-1];
  const auto share = [](Micros part, Micros whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  if (next != samples_.end() && moment > next->start) {
    fields.Blend(last.values, next->values, share(moment - next->start, next->time - next->start),
                 out);
    return true;
  }
  // An entity that has stopped may get no further frame, so it must come back by itself.
  const Micros overdue = moment - last.time;
  const Micros reach = std::min(overdue, 2 * max_extrapolation - overdue);
  if (next == samples_.end() && last.continues && last.time >= timeline.newest() && reach > 0) {
    const Micros span = std::max(last.time - last.start, timeline.interval());
    fields.Blend(next[-2].values, last.values, 1 + share(reach, span), out);
  } else {
    fields.Blend(last.values, last.values, 0, out);
  }
  return true;
}

}  // namespace mirrorbus::motion
