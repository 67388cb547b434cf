// The recent past of a topic's chosen fields, and the moment of it that is shown. It has no clock
// and no store. docs/reference/motion.md has the rules.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "lib/motion/track.h"

namespace mirrorbus::motion {

// How much of the past a mirror keeps if it does not advance its moment.
inline constexpr Micros kMirrorHistory = 5 * kSecond;

struct PlaybackCommit {
  uint64_t number = 0;
  Micros time = 0;
  // For a view with tiers: the time of the commit at which each is held, and each cell's tier.
  // The function must last until the next commit.
  std::vector<Micros> tier_times;
  std::function<size_t(Cell)> tier_of;
};

// The tracks of one collection. Only Playback changes them.
struct TrackSet {
  struct TrackedEntity {
    Track track;
    Cell cell = 0;
    size_t tier = 0;
    Micros ahead = 0;  // Of its tier's moment, while it eases in from another tier's.
  };

  ChosenFields fields;
  Micros history = kMirrorHistory;
  std::function<void(EntityId)> on_forgotten;  // For an entity that is gone.
  std::map<EntityId, TrackedEntity> entities;
  std::deque<std::pair<Micros, EntityId>> gone;  // In order of time.
  uint64_t samples_dropped = 0;
};

class Playback {
 public:
  // The result lasts as long as this.
  TrackSet& Add(ChosenFields fields, Micros history);
  bool started() const { return !timelines_.empty(); }
  Micros newest() const { return commit_.time; }

  // ---- Taking a commit: Restart or Begin, then its entities, then End.
  // Forgets all entities and measurements. `age` is that of the state.
  void Restart(PlaybackCommit commit, Micros age);
  void Begin(PlaybackCommit commit);
  // For an entity of a first state, which is shown at once.
  void Seed(TrackSet& set, EntityId id, Cell cell, FieldValues values);
  void Put(TrackSet& set, EntityId id, Cell cell, FieldValues values);
  void Remove(TrackSet& set, EntityId id);
  // `now` is the publisher's time of the frame's arrival, if that is known.
  void End(std::optional<Micros> now);

  // `elapsed` is the time since the last call, and `now` the publisher's time. Needs started().
  void Advance(Micros elapsed, Micros now);
  // Of the nearest tier. There is none until Advance.
  std::optional<Micros> moment() const { return started() ? timelines_[0].moment() : std::nullopt; }
  const Timeline& timeline(size_t tier) const { return timelines_[tier]; }

  // Reads an entity at a moment, with no extrapolation, or else at its own, or else as it is now.
  // Returns that moment, or nothing if the entity did not exist then.
  std::optional<Micros> Read(const TrackSet& set, const TrackSet::TrackedEntity& entity,
                             std::optional<Micros> moment, detail::Record& out) const;

 private:
  size_t TierOf(Cell cell) const;
  std::optional<Micros> MomentOf(const TrackSet::TrackedEntity& entity) const;
  Micros HorizonOf(const TrackSet& set, const TrackSet::TrackedEntity& entity) const;
  void ForgetGone(TrackSet& set) const;
  void FollowTiers(TrackSet& set) const;

  PlaybackCommit commit_;
  std::vector<Timeline> timelines_;  // By tier.
  std::list<TrackSet> sets_;
};

}  // namespace mirrorbus::motion
