// For each cell of a topic: its entities, their digest, and who views it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "brokers/topic/views/slot_map.h"
#include "brokers/topic/views/viewer_list.h"
#include "lib/state/cells.h"
#include "lib/state/stamps/change_set.h"

namespace mirrorbus::broker {

// The index costs nothing until a topic's first view, and then follows each commit's stamps.
class CellIndex {
 public:
  // Collection and slot, in that order.
  using Member = uint64_t;
  static Member MemberAt(uint32_t collection, uint32_t slot) {
    return uint64_t{collection} << 32 | slot;
  }

  // What every commit and frame needs comes first, to share a cache line.
  struct Entry {
    Cell cell = 0;
    uint64_t digest = 0;
    uint64_t touched_at = 0;  // The last commit that changed the cell.
    // Sections keeps the place of the cell's newest section here.
    mutable uint32_t section_place = 0;
    uint32_t relays = 0;  // How many relays have subscribers that view the cell.
    ViewerList viewers;
    std::vector<Member> members;  // In no order. Not kept for state::kPublicCells.
    uint64_t entered_at = 0;      // In a relay: the last commit that brought the cell whole.
    bool viewed() const { return !viewers.empty() || relays != 0; }
  };

  // The viewers of the cells that a commit touched. It is valid until a viewer is added or removed.
  struct TouchedViewers {
    std::vector<const ViewerList*> lists;
    size_t places = 0;  // In all the lists. A viewer has one for each touched cell of its own.
  };

  // `postpone` says whether building the index for a store is too much for now. Its owner then
  // calls Build.
  explicit CellIndex(std::function<bool(const state::Store&)> postpone)
      : postpone_(std::move(postpone)) {}

  size_t cells() const { return entries_.size(); }
  bool active() const { return active_; }
  void Activate(const state::Store& store);
  // Any thread may run this while nothing else uses the entries. Call MarkActive after it.
  void Build(const state::Store& store);
  void MarkActive() { active_ = true; }
  // Forgets the entities, and keeps the viewers.
  void Deactivate();
  // Follows a commit. `entered` is given if it changed which cells a relay's store holds.
  TouchedViewers Update(const state::ChangeSet& changes,
                        std::optional<std::span<const Cell>> entered);
  // The clients behind relays whose own cells that commit touched.
  const std::vector<ClientId>& touched_relayed_clients() const { return touched_relayed_clients_; }

  // The entry stays where it is until its viewer is removed.
  std::pair<Entry*, ViewerList::Place> AddViewer(Cell cell, SubscriberView* view);
  void RemoveViewer(Entry& entry, ViewerList::Place place);
  void AddRelay(Cell cell);
  void RemoveRelay(Cell cell);
  // Null for a free slot.
  const Entry* EntryAt(uint32_t collection, uint32_t slot) const {
    const SlotEntry* place = places_[collection].Find(slot);
    return place != nullptr ? place->entry : nullptr;
  }
  const Entry* Find(Cell cell) const;

  // The application's cells that are viewed, and those for which that changed since the last call.
  state::CellSet Viewed() const;
  std::map<Cell, bool> TakeViewedChanges() { return std::exchange(viewed_changes_, {}); }

 private:
  struct SlotEntry {
    Entry* entry = nullptr;
    uint64_t hash = 0;
    uint32_t position = 0;  // In entry->members.
  };
  Entry& EntryOf(Cell cell);
  void Sync(uint32_t collection, uint32_t slot);
  void Touch(Entry& entry);
  void Count(Entry& entry, uint64_t hash);  // Adds to its digest, and touches it.
  void Reload(std::span<const Cell> entered);
  Entry& View(Cell cell);
  void Unview(Entry& entry);
  void NoteViewed(Cell cell, bool viewed);

  const std::function<bool(const state::Store&)> postpone_;
  bool active_ = false;
  const state::Store* store_ = nullptr;
  std::unordered_map<Cell, Entry> entries_;
  Entry public_{state::kPublicCells};
  std::vector<SlotMap<SlotEntry>> places_;  // For each collection.
  std::vector<Entry*> touched_;
  std::vector<ClientId> touched_relayed_clients_;
  std::map<Cell, bool> viewed_changes_;
};

}  // namespace mirrorbus::broker
