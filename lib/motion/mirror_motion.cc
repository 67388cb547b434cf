#include "lib/motion/mirror_motion.h"

#include <algorithm>

#include "schemas/status_macros.h"

namespace mirrorbus::motion {
namespace {

Micros BoundedTime(int64_t time) { return std::clamp<Micros>(time, 0, kLatestTime); }

std::optional<Micros> PublisherNow(const state::Store& store, MirrorMotion::Time now) {
  const std::optional<int64_t>& ahead = store.freshness.publisher_clock;
  if (!ahead) return std::nullopt;
  return BoundedTime(MicrosIn(now.time_since_epoch()) + *ahead);
}

PlaybackCommit CommitHeldBy(const state::Store& store) {
  PlaybackCommit commit{.number = store.head.published, .time = BoundedTime(store.head.time)};
  if (store.tiers.count == 1) return commit;
  for (size_t tier = 0; tier < store.tiers.count; ++tier)
    commit.tier_times.push_back(BoundedTime(store.HeadOfTier(tier).time));
  commit.tier_of = [&store](Cell cell) { return store.TierOf(cell); };
  return commit;
}

}  // namespace

absl::StatusOr<detail::MotionRows*> MirrorMotion::Add(const schema::TypePtr& type,
                                                      const detail::MotionRequest& request,
                                                      const state::Store* shown, bool verified,
                                                      Time now) {
  MB_ASSIGN_OR_RETURN(ChosenFields fields, ChosenFields::Create(*type, request));
  RecordedCollection& added =
      collections_.emplace_back(playback_, type, std::move(fields), kMirrorHistory);
  if (shown == nullptr) return &added;
  added.Rebind(*shown);
  if (!playback_.started()) {
    OnFrame(*shown, verified, now);
  } else if (verified) {
    added.Seed();
  }
  return &added;
}

void MirrorMotion::Rebind(const state::Store& store) {
  for (RecordedCollection& collection : collections_) collection.Rebind(store);
  missed_changes_ = true;
}

void MirrorMotion::OnFrame(const state::Store& store, bool verified, Time now) {
  // A state that is not verified may mix commits, so its values have no one time.
  if (!verified) {
    missed_changes_ = true;
    return;
  }
  PlaybackCommit commit = CommitHeldBy(store);
  const bool restarts = std::exchange(epoch_, store.head.epoch) != store.head.epoch ||
                        !playback_.started() || commit.time < playback_.newest();
  if (restarts) {
    playback_.Restart(std::move(commit),
                      store.freshness.known() ? MicrosIn(now - store.freshness.as_of) : 0);
  } else {
    playback_.Begin(std::move(commit));
  }
  for (RecordedCollection& collection : collections_) {
    if (restarts || !collection.seeded) {
      collection.Seed();
    } else if (missed_changes_) {
      collection.TakeAll();
    } else {
      collection.TakeJournal();
    }
  }
  missed_changes_ = false;
  playback_.End(PublisherNow(store, now));
}

std::optional<PublisherTime> MirrorMotion::Advance(const state::Store& store, Time now) {
  const std::optional<Micros> publisher_now = PublisherNow(store, now);
  if (publisher_now && playback_.started()) {
    const Micros own_now = MicrosIn(now.time_since_epoch());
    playback_.Advance(own_now - std::exchange(advanced_at_, own_now), *publisher_now);
  }
  const std::optional<Micros> moment = playback_.moment();
  if (!moment) return std::nullopt;
  return PublisherTime(std::chrono::microseconds(*moment));
}

}  // namespace mirrorbus::motion
