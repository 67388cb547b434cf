// Each cell's share of a frame, encoded once for all its viewers.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "brokers/views/cell_index.h"
#include "lib/sync/source.h"

namespace mirrorbus::broker {

class Sections {
 public:
  Sections(const sync::Source& source, const CellIndex& index) : source_(source), index_(index) {}

  // Call it whenever the source changes.
  void Clear();

  // What changed in a viewed cell after commit `base`, which history reaches. Empty if nothing did.
  const wire::Section& Changes(const CellIndex::Entry& cell, uint64_t base);
  // All the entities of a cell. Both results are valid until the next call.
  const wire::Section& Contents(const CellIndex::Entry& cell);

 private:
  struct Share {
    state::ChangeSet changes;
    const state::ChangeSet::Group* from = nullptr;  // What its last group is a part of.
    bool encoded = false;
    wire::Section section;
  };
  struct Split {
    uint64_t base = 0;
    absl::flat_hash_map<Cell, Share> shares;
  };
  Split& SplitFrom(uint64_t base);
  void Divide(const state::ChangeSet& changes, Split& split) const;

  const sync::Source& source_;
  const CellIndex& index_;
  std::deque<Split> splits_;
  // Most commits touch the cells that the last one did, so their memory is kept.
  std::vector<Split> spares_;
  const wire::Section nothing_;
  absl::flat_hash_map<Cell, wire::Section> contents_;
  size_t contents_bytes_ = 0;
};

}  // namespace mirrorbus::broker
