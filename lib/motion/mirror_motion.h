// A mirror's smooth collections, and the moment that they show.
#pragma once

#include <list>
#include <optional>

#include "lib/motion/recorded_collection.h"

namespace mirrorbus::motion {

class MirrorMotion {
 public:
  using Time = state::Freshness::Time;

  // `shown` is the mirror's state, if it has one. The result lasts as long as this.
  absl::StatusOr<detail::MotionRows*> Add(const schema::TypePtr& type,
                                          const detail::MotionRequest& request,
                                          const state::Store* shown, bool verified, Time now);
  // The mirror shows another store from now on.
  void Rebind(const state::Store& store);
  // Takes a frame, while the store's journal still has its changes.
  void OnFrame(const state::Store& store, bool verified, Time now);
  // As Mirror::AdvanceMotion.
  std::optional<PublisherTime> Advance(const state::Store& store, Time now);

 private:
  Playback playback_;
  std::list<RecordedCollection> collections_;
  uint64_t epoch_ = 0;
  bool missed_changes_ = false;  // The next journal will not have all that has changed.
  Micros advanced_at_ = 0;       // On our own clock.
};

}  // namespace mirrorbus::motion
