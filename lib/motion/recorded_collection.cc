#include "lib/motion/recorded_collection.h"

#include "lib/rows/binding.h"

namespace mirrorbus::motion {

using detail::RowView;

RecordedCollection::RecordedCollection(Playback& playback, const schema::TypePtr& type,
                                       ChosenFields fields, Micros history)
    : playback_(playback),
      tracks_(playback.Add(std::move(fields), history)),
      bound_(client::Bind(*type, nullptr)),
      departed_({.types = {type}}),
      departed_binding_(client::Bind(*type, &departed_)) {
  tracks_.on_forgotten = [this](EntityId id) { DropDeparted(id); };
}

void RecordedCollection::Rebind(const state::Store& store) {
  bound_ = client::Bind(*bound_.type, &store);
}

FieldValues RecordedCollection::ValuesOf(const RowView& row) const {
  return tracks_.fields.Copy([&row](size_t field) { return row.Stored(field); });
}

void RecordedCollection::Seed() {
  seeded = true;
  if (bound_.table == nullptr) return;
  for (const uint8_t* at = bound_.table->From(0); at != nullptr;
       at = bound_.table->From(state::SlotOf(at) + 1)) {
    const RowView row(at, &bound_);
    playback_.Seed(tracks_, row.Id(), row.InCell(), ValuesOf(row));
  }
}

void RecordedCollection::TakeJournal() {
  if (bound_.table == nullptr || bound_.table->journal_empty()) return;
  bound_.table->ForEachTouched([this](const uint8_t* before, const uint8_t* after) {
    const uint32_t generation = state::GenerationOf(before);
    if (generation != 0 && generation != state::GenerationOf(after)) {
      const RowView row(before, &bound_);
      if (tracks_.entities.contains(row.Id())) KeepDeparted(row);
      playback_.Remove(tracks_, row.Id());
    }
    if (const RowView row(after, &bound_); state::GenerationOf(after) != 0)
      playback_.Put(tracks_, row.Id(), row.InCell(), ValuesOf(row));
  });
}

void RecordedCollection::TakeAll() {
  const state::Table* table = bound_.table;
  for (const auto& [id, entity] : tracks_.entities) {
    if (table == nullptr || table->Find({id.slot, id.generation - bound_.id_salt}) == nullptr)
      playback_.Remove(tracks_, id);
  }
  if (table == nullptr) return;
  for (const uint8_t* at = table->From(0); at != nullptr; at = table->From(state::SlotOf(at) + 1)) {
    const RowView row(at, &bound_);
    playback_.Put(tracks_, row.Id(), row.InCell(), ValuesOf(row));
  }
}

void RecordedCollection::KeepDeparted(const RowView& row) {
  DropDeparted(row.Id());
  if (free_slots_.empty()) free_slots_.push_back(departed_slots_.size());
  const uint32_t slot = departed_slots_[row.Id()] = free_slots_.back();
  free_slots_.pop_back();
  uint8_t* copy = departed_binding_.table->Create({slot, 1}, row.InCell());
  for (size_t field = 0; field < departed_binding_.places.size(); ++field)
    client::WriteField(departed_binding_, copy, field, row.Stored(field));
}

void RecordedCollection::DropDeparted(EntityId id) {
  const auto kept = departed_slots_.extract(id);
  if (!kept) return;
  departed_binding_.table->Erase(departed_binding_.table->Row(kept.mapped()));
  free_slots_.push_back(kept.mapped());
}

RowView RecordedCollection::NewestRow(EntityId id) const {
  if (const state::Table* table = bound_.table) {
    // A publisher may have removed the entity since its last commit.
    for (const uint8_t* row :
         {static_cast<const uint8_t*>(table->Row(id.slot)), table->Committed(id.slot)}) {
      if (row != nullptr && RowView(row, &bound_).Id() == id) return {row, &bound_};
    }
  }
  const auto kept = departed_slots_.find(id);
  if (kept == departed_slots_.end()) return {};
  return {departed_binding_.table->Row(kept->second), &departed_binding_};
}

bool RecordedCollection::Show(EntityId id, const TrackSet::TrackedEntity& entity,
                              std::optional<PublisherTime> moment) {
  shown_.chosen.Clear();
  const std::optional<Micros> at = playback_.Read(
      tracks_, entity, moment ? std::optional(moment->time_since_epoch().count()) : std::nullopt,
      shown_.chosen);
  if (!at) return false;
  shown_.id = id;
  shown_.moment = PublisherTime(std::chrono::microseconds(*at));
  shown_.newest = NewestRow(id);
  return shown_.newest.Exists();
}

const detail::ShownRow* RecordedCollection::Find(EntityId id, std::optional<PublisherTime> moment) {
  const auto found = tracks_.entities.find(id);
  return found != tracks_.entities.end() && Show(id, found->second, moment) ? &shown_ : nullptr;
}

const detail::ShownRow* RecordedCollection::Next(std::optional<EntityId> after,
                                                 std::optional<PublisherTime> moment) {
  const auto& entities = tracks_.entities;
  for (auto at = after ? entities.upper_bound(*after) : entities.begin(); at != entities.end();
       ++at) {
    if (Show(at->first, at->second, moment)) return &shown_;
  }
  return nullptr;
}

}  // namespace mirrorbus::motion
