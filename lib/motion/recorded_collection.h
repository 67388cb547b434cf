// Joins one table of a store to its tracks: it copies what changes, and reads entities in the past.
#pragma once

#include <map>
#include <vector>

#include "lib/motion/playback.h"
#include "lib/state/store.h"

namespace mirrorbus::motion {

class RecordedCollection final : public detail::MotionRows {
 public:
  // `fields` are of `type`.
  RecordedCollection(Playback& playback, const schema::TypePtr& type, ChosenFields fields,
                     Micros history);
  RecordedCollection(const RecordedCollection&) = delete;
  RecordedCollection& operator=(const RecordedCollection&) = delete;

  // Call this before the store that it has is destroyed.
  void Rebind(const state::Store& store);

  // ---- Each of these gives the playback the entities of the commit that it is taking.
  void Seed();         // All, as a first state.
  void TakeJournal();  // Those that were touched.
  void TakeAll();      // All, where the journal does not tell what has changed.

  const detail::ShownRow* Find(EntityId id, std::optional<PublisherTime> moment) override;
  const detail::ShownRow* Next(std::optional<EntityId> after,
                               std::optional<PublisherTime> moment) override;
  uint64_t samples_dropped() const override { return tracks_.samples_dropped; }

  bool seeded = false;

 private:
  FieldValues ValuesOf(const detail::RowView& row) const;
  void KeepDeparted(const detail::RowView& row);
  void DropDeparted(EntityId id);
  // The entity's row in the store, or the copy that was kept when it left.
  detail::RowView NewestRow(EntityId id) const;
  bool Show(EntityId id, const TrackSet::TrackedEntity& entity,
            std::optional<PublisherTime> moment);

  Playback& playback_;
  TrackSet& tracks_;
  detail::Binding bound_;
  // The last rows of the entities that are gone, and may still be shown.
  state::Store departed_;
  detail::Binding departed_binding_;
  std::map<EntityId, uint32_t> departed_slots_;
  std::vector<uint32_t> free_slots_;
  detail::ShownRow shown_;
};

}  // namespace mirrorbus::motion
