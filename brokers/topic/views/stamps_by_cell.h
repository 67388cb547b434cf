// Finds one cell's stamps among those of a commit, at a cost that depends on that cell alone.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "brokers/topic/views/cell_index.h"

namespace mirrorbus::broker {

// A departure is listed under the cell that was left, and any other stamp under the cell that its
// entity is in when the list is made. An entity that moves later is stamped whole by that commit.
//
// A cell's stamps are copied side by side, since they are read when little is in the cache.
class StampsByCell {
 public:
  StampsByCell(const state::ChangeSet& changes, const CellIndex& index);

  // These start fetching a cell's stamps, and the rows that those name.
  void FetchStamps(Cell cell) const;
  void FetchRows(const state::ChangeSet& changes, const state::Store& store, Cell cell) const;
  // Appends a cell's stamps to `out`. `changes` are those that it was made from. Given a store that
  // has taken later commits, it leaves out the entities that are no longer in the cell there.
  void Copy(const state::ChangeSet& changes, Cell cell, const state::Store* later,
            state::ChangeSet& out) const;
  // Calls visit(group, id) for each departure from a cell.
  template <class Visit>
  void VisitDepartures(const state::ChangeSet& changes, Cell cell, Visit visit) const {
    const CellShare share = ShareOf(cell);
    for (const ListedStamp& stamp : std::span(stamps_).subspan(share.first, share.count)) {
      if (IsDeparture(changes.groups[stamp.group].kind))
        visit(changes.groups[stamp.group], stamp.id);
    }
  }
  size_t MemoryBytes() const;

 private:
  struct ListedStamp {
    state::Id id;
    uint32_t group = 0;
    uint32_t entry = 0;  // Its index in ChangeSet::ids.
  };
  struct CellShare {
    uint32_t first = 0;
    uint32_t count = 0;
    size_t first_bound = 0;
  };
  CellShare ShareOf(Cell cell) const;

  absl::flat_hash_map<Cell, CellShare> shares_;
  std::vector<ListedStamp> stamps_;       // By cell, and then in their own order.
  std::vector<state::MoveBound> bounds_;  // Those of each of `stamps_` in turn.
};

// The same as Copy for state::kPublicCells, which needs no list.
void CopyPublicStamps(const state::ChangeSet& changes, const CellIndex& index,
                      state::ChangeSet& out);

}  // namespace mirrorbus::broker
