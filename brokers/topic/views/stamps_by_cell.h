// Finds one cell's stamps among those of a commit, at a cost that depends on that cell alone.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "brokers/topic/views/cell_index.h"

namespace mirrorbus::broker {

// A departure is listed under the cell that was left, and any other stamp under the cell that its
// entity is in when the list is made. An entity that moves later is stamped whole by that commit.
class StampsByCell {
 public:
  StampsByCell(const state::ChangeSet& changes, const CellIndex& index);

  // Appends to `out` the departures from `cell`, and the stamps of the entities that are still in
  // it. `changes` are those that it was made from.
  void Copy(const state::ChangeSet& changes, const CellIndex& index, const CellIndex::Entry& cell,
            state::ChangeSet& out) const;
  size_t MemoryBytes() const;

 private:
  // These are places in ChangeSet::ids.
  absl::flat_hash_map<Cell, uint32_t> first_;
  std::vector<uint32_t> next_;  // In the same cell.
};

// The same as Copy for state::kPublicCells, which needs no list.
void CopyPublicStamps(const state::ChangeSet& changes, const CellIndex& index,
                      state::ChangeSet& out);

}  // namespace mirrorbus::broker
