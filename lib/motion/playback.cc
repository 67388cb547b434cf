#include "lib/motion/playback.h"

#include <algorithm>

namespace mirrorbus::motion {

TrackSet& Playback::Add(ChosenFields fields, Micros history) {
  sets_.push_back({.fields = std::move(fields), .history = history});
  return sets_.back();
}

void Playback::Restart(PlaybackCommit commit, Micros age) {
  for (TrackSet& set : sets_) {
    for (const auto& [time, id] : std::exchange(set.gone, {})) {
      if (set.on_forgotten) set.on_forgotten(id);
    }
    set.entities.clear();
  }
  timelines_.assign(1, Timeline(commit.number, commit.time, age));
  Begin(std::move(commit));
}

void Playback::Begin(PlaybackCommit commit) {
  commit_ = std::move(commit);
  if (commit_.tier_times.empty()) commit_.tier_times.push_back(commit_.time);
  while (timelines_.size() < commit_.tier_times.size())
    timelines_.push_back(Timeline(timelines_[0], commit_.tier_times[timelines_.size()]));
}

size_t Playback::TierOf(Cell cell) const {
  return commit_.tier_of ? std::min(commit_.tier_of(cell), commit_.tier_times.size() - 1) : 0;
}

void Playback::Seed(TrackSet& set, EntityId id, Cell cell, FieldValues values) {
  TrackSet::TrackedEntity& entity = set.entities[id] = {.cell = cell, .tier = TierOf(cell)};
  entity.track.Appear(kLongAgo, std::move(values));
}

void Playback::Put(TrackSet& set, EntityId id, Cell cell, FieldValues values) {
  const auto [place, added] = set.entities.try_emplace(id);
  TrackSet::TrackedEntity& entity = place->second;
  entity.cell = cell;
  if (added) entity.tier = TierOf(cell);
  if (added || entity.track.gone()) {
    entity.track.Appear(commit_.time, std::move(values));
  } else {
    entity.track.Change(set.fields, timelines_[entity.tier], commit_.number, commit_.time,
                        std::move(values));
  }
  set.samples_dropped += entity.track.Prune(HorizonOf(set, entity));
}

void Playback::Remove(TrackSet& set, EntityId id) {
  const auto found = set.entities.find(id);
  if (found == set.entities.end() || found->second.track.gone()) return;
  found->second.track.Vanish(commit_.time);
  set.gone.emplace_back(found->second.track.last_time(), id);
}

void Playback::End(std::optional<Micros> now) {
  for (size_t tier = 0; tier < timelines_.size(); ++tier) {
    const bool in_use = tier < commit_.tier_times.size();
    timelines_[tier].OnCommit(commit_.number, in_use ? commit_.tier_times[tier] : commit_.time,
                              now);
  }
  for (TrackSet& set : sets_) {
    ForgetGone(set);
    if (timelines_.size() > 1) FollowTiers(set);
  }
}

void Playback::ForgetGone(TrackSet& set) const {
  for (; !set.gone.empty(); set.gone.pop_front()) {
    const auto [time, id] = set.gone.front();
    const auto found = set.entities.find(id);
    if (found != set.entities.end()) {
      const Track& track = found->second.track;
      if (track.gone() && track.last_time() > time) continue;  // It came back, and left again.
      if (track.gone() && time > HorizonOf(set, found->second)) return;
      if (track.gone()) set.entities.erase(found);
    }
    if (set.on_forgotten) set.on_forgotten(id);
  }
}

// An entity that changes tier keeps its moment, and Advance then eases it to the new tier's.
void Playback::FollowTiers(TrackSet& set) const {
  for (auto& [id, entity] : set.entities) {
    if (entity.track.gone()) continue;
    const std::optional<Micros> shown = MomentOf(entity);
    entity.tier = TierOf(entity.cell);
    if (shown) entity.ahead = *shown - *timelines_[entity.tier].moment();
  }
}

void Playback::Advance(Micros elapsed, Micros now) {
  for (Timeline& timeline : timelines_) timeline.Advance(elapsed, now);
  if (timelines_.size() == 1) return;
  for (TrackSet& set : sets_) {
    for (auto& [id, entity] : set.entities) {
      const Timeline& timeline = timelines_[entity.tier];
      entity.ahead -= std::clamp(entity.ahead, -elapsed / 4, elapsed / 4);
      // One that is ahead waits at its last sample, for its slower tier's next frame.
      const Micros known = std::max(timeline.newest(), entity.track.last_time());
      entity.ahead = std::min(entity.ahead, std::max<Micros>(known - *timeline.moment(), 0));
    }
  }
}

std::optional<Micros> Playback::MomentOf(const TrackSet::TrackedEntity& entity) const {
  const std::optional<Micros> moment = timelines_[entity.tier].moment();
  return moment ? std::optional(*moment + entity.ahead) : std::nullopt;
}

Micros Playback::HorizonOf(const TrackSet& set, const TrackSet::TrackedEntity& entity) const {
  return std::max(commit_.time - set.history, MomentOf(entity).value_or(kLongAgo));
}

std::optional<Micros> Playback::Read(const TrackSet& set, const TrackSet::TrackedEntity& entity,
                                     std::optional<Micros> moment, detail::Record& out) const {
  const std::optional<Micros> own = MomentOf(entity);
  const Micros extrapolation = !moment && own ? MicrosIn(set.fields.max_extrapolation()) : 0;
  const Micros at = moment.value_or(own.value_or(commit_.time));
  const bool exists =
      entity.track.Read(set.fields, timelines_[entity.tier], at, extrapolation, out);
  return exists ? std::optional(at) : std::nullopt;
}

}  // namespace mirrorbus::motion
