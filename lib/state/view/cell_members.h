// Which slots each cell of a view holds, so that unloading a cell costs only its entities.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "lib/state/cells.h"

namespace mirrorbus::state {

// An entity that goes is only counted, and a cell's list is swept once half of it has gone. So no
// entity needs to know its place in the list, and a list may name slots that have left the cell.
class CellMembers {
 public:
  // Whether the slot now holds an entity of the cell.
  using IsMember = std::function<bool(uint32_t slot, Cell cell)>;

  // If `view` has every public cell, those can only go all together, and so are not listed.
  CellMembers(std::span<const Cell> view, IsMember is_member)
      : lists_public_(!Covers(view, kPublicCells)), is_member_(std::move(is_member)) {}

  void Add(Cell cell, uint32_t slot);
  // Call it after an entity has left the cell.
  void OnLeft(Cell cell);

  // Whether the lists have every entity that the change unloads, and suit the new view.
  bool CanFollow(const ViewChange& change) const;
  // The number of cells that are listed, plus that of the slots that TakeUnloaded would give.
  size_t CountUnloaded(const ViewChange& change) const;
  // Forgets the cells that the change unloads, and returns their lists.
  std::vector<uint32_t> TakeUnloaded(const ViewChange& change);

  // Exactly the slots of a cell that is listed. Valid until the next call.
  std::span<const uint32_t> SlotsOf(Cell cell);

  size_t MemoryBytes() const;
  void ShrinkToFit() { lists_.rehash(0); }

 private:
  struct SlotList {
    absl::InlinedVector<uint32_t, 4> slots;
    size_t left = 0;  // The entities that have gone since the last sweep.
  };
  void Sweep(Cell cell, SlotList& list);
  bool Lists(Cell cell) const { return lists_public_ || IsPrivate(cell); }

  const bool lists_public_;
  const IsMember is_member_;
  absl::flat_hash_map<Cell, SlotList> lists_;
  size_t listed_ = 0;  // The length of all lists.
};

}  // namespace mirrorbus::state
