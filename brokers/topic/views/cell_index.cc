#include "brokers/topic/views/cell_index.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kAhead = 16;  // Entities whose memory is fetched while others are counted.

bool Unused(const CellIndex::Entry& entry) { return entry.members.empty() && !entry.viewed(); }

// Cell 0 and clients' own cells come with every view, so their viewers say nothing.
bool IsChosen(Cell cell) {
  return cell != 0 && cell != state::kPublicCells && !state::IsClientCell(cell) &&
         !state::IsLazy(cell);
}

}  // namespace

CellIndex::Entry& CellIndex::EntryOf(Cell cell) {
  return entries_.try_emplace(cell, Entry{cell}).first->second;
}

const CellIndex::Entry* CellIndex::Find(Cell cell) const {
  if (cell == state::kPublicCells) return &public_;
  const auto found = entries_.find(cell);
  return found == entries_.end() ? nullptr : &found->second;
}

void CellIndex::Touch(Entry& entry) {
  if (std::exchange(entry.touched_at, store_->head.commit) == store_->head.commit) return;
  touched_.push_back(&entry);
  if (!state::IsPrivate(entry.cell)) Touch(public_);
}

void CellIndex::Count(Entry& entry, uint64_t hash) {
  entry.digest += hash;
  if (!state::IsPrivate(entry.cell)) public_.digest += hash;
  if (entry.touched_at != store_->head.commit) Touch(entry);
}

void CellIndex::Sync(uint32_t collection, uint32_t slot) {
  const uint8_t* row = store_->table(collection).Row(slot);
  SlotMap<SlotEntry>& places = places_[collection];
  if (row == nullptr && places.Find(slot) == nullptr) return;
  SlotEntry& place = places[slot];
  if (row != nullptr && place.entry != nullptr && state::CellOf(row) == place.entry->cell) {
    const uint64_t hash = state::Load<uint64_t>(row + detail::kRowHash);
    return Count(*place.entry, hash - std::exchange(place.hash, hash));
  }
  if (place.entry != nullptr) {
    Count(*place.entry, -place.hash);
    std::vector<Member>& members = std::exchange(place.entry, nullptr)->members;
    const Member last = members[place.position] = members.back();
    places_[last >> 32][static_cast<uint32_t>(last)].position = place.position;
    members.pop_back();
  }
  if (row == nullptr) return places.Erase(slot);
  place.entry = &EntryOf(state::CellOf(row));
  place.position = place.entry->members.size();
  place.entry->members.push_back(MemberAt(collection, slot));
  Count(*place.entry, place.hash = state::Load<uint64_t>(row + detail::kRowHash));
}

void CellIndex::Activate(const state::Store& store) {
  if (active() || postpone_(store)) return;
  Build(store);
  MarkActive();
}

void CellIndex::Build(const state::Store& store) {
  store_ = &store;
  places_.assign(store.collections(), SlotMap<SlotEntry>(store.view.has_value()));
  for (uint32_t collection = 0; collection < store.collections(); ++collection) {
    const state::Table& table = store.table(collection);
    for (uint32_t slot = table.NextSlot(0); slot < table.slots(); slot = table.NextSlot(slot + 1))
      Sync(collection, slot);
  }
  touched_.clear();
}

void CellIndex::Deactivate() {
  active_ = false;
  store_ = nullptr;
  places_.clear();
  public_.digest = public_.touched_at = public_.entered_at = 0;
  for (auto& [cell, entry] : entries_)
    entry = {.cell = cell, .relays = entry.relays, .viewers = std::move(entry.viewers)};
  std::erase_if(entries_, [](const auto& entry) { return Unused(entry.second); });
}

// A frame unloads a cell, or replaces its contents, without naming the entities that go.
void CellIndex::Reload(std::span<const Cell> entered) {
  const auto reload = [&](Entry& entry) {
    if (state::Covers(entered, entry.cell)) {
      entry.entered_at = store_->head.commit;
    } else if (state::Covers(*store_->view, entry.cell) ||
               (entry.members.empty() && entry.viewers.empty())) {
      return;
    }
    Touch(entry);
    for (const Member member : std::vector(entry.members)) Sync(member >> 32, member);
  };
  for (auto& [cell, entry] : entries_) reload(entry);
  reload(public_);
}

CellIndex::TouchedViewers CellIndex::Update(const state::ChangeSet& changes,
                                            std::optional<std::span<const Cell>> entered) {
  TouchedViewers viewers;
  touched_relayed_clients_.clear();
  if (!active()) return viewers;
  for (const state::ChangeSet::Group& group : changes.groups) {
    const std::span<const state::Id> ids = changes.IdsOf(group);
    const SlotMap<SlotEntry>& places = places_[group.collection];
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + kAhead < ids.size()) {
        places.Prefetch(ids[i + kAhead].slot);
        store_->table(group.collection).Prefetch(ids[i + kAhead].slot);
      }
      if (i + kAhead / 2 < ids.size())
        __builtin_prefetch(EntryAt(group.collection, ids[i + kAhead / 2].slot));
      Sync(group.collection, ids[i].slot);
    }
  }
  if (entered) Reload(*entered);
  for (const Entry* entry : touched_) {
    if (entry->relays != 0 && state::IsClientCell(entry->cell))
      touched_relayed_clients_.push_back(ClientId{entry->cell - PrivateCellOf({})});
    if (!entry->viewers.empty()) viewers.lists.push_back(&entry->viewers);
    viewers.places += entry->viewers.places();
    if (entry != &public_ && Unused(*entry)) entries_.erase(Cell(entry->cell));
  }
  touched_.clear();
  return viewers;
}

void CellIndex::NoteViewed(Cell cell, bool viewed) {
  if (IsChosen(cell) && viewed_changes_.erase(cell) == 0) viewed_changes_[cell] = viewed;
}

CellIndex::Entry& CellIndex::View(Cell cell) {
  Entry& entry = cell == state::kPublicCells ? public_ : EntryOf(cell);
  if (!entry.viewed()) NoteViewed(cell, true);
  return entry;
}

void CellIndex::Unview(Entry& entry) {
  if (!entry.viewed()) NoteViewed(entry.cell, false);
  if (&entry != &public_ && Unused(entry)) entries_.erase(Cell(entry.cell));
}

std::pair<CellIndex::Entry*, ViewerList::Place> CellIndex::AddViewer(Cell cell,
                                                                     SubscriberView* view) {
  Entry& entry = View(cell);
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // It spreads cells that are close.
  return {&entry, entry.viewers.Add(view, /*salt=*/cell * kGoldenRatio >> 32)};
}

void CellIndex::RemoveViewer(Entry& entry, ViewerList::Place place) {
  entry.viewers.Remove(place);
  Unview(entry);
}

void CellIndex::AddRelay(Cell cell) { ++View(cell).relays; }

void CellIndex::RemoveRelay(Cell cell) {
  Entry& entry = cell == state::kPublicCells ? public_ : entries_.at(cell);
  --entry.relays;
  Unview(entry);
}

state::CellSet CellIndex::Viewed() const {
  std::vector<Cell> cells;
  for (const auto& [cell, entry] : entries_) {
    if (IsChosen(cell) && entry.viewed()) cells.push_back(cell);
  }
  return state::MakeCellSet(std::move(cells));
}

}  // namespace mirrorbus::broker
