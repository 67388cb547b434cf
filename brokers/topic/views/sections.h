// Each cell's share of a frame, encoded once for all its viewers.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "brokers/topic/views/stamps_by_cell.h"
#include "lib/sync/send/topic_source.h"

namespace mirrorbus::broker {

class Sections {
 public:
  Sections(const sync::TopicSource& source, const CellIndex& index)
      : source_(source), index_(index) {}

  // Call it whenever the source changes.
  void Clear();

  // What changed in a viewed cell after commit `base`, which history reaches. Empty if nothing did.
  const wire::Section& Changes(const CellIndex::Entry& cell, uint64_t base);
  // All the entities of a cell. Both results are valid until the next call. Past
  // wire::kMaxExpandedBytes of values, they have only their `value_bytes`.
  const wire::Section& Contents(const CellIndex::Entry& cell);
  // An empty section, in which to join those of one frame.
  wire::Section& BeginFrame();

 private:
  // What is kept for one record of the history.
  struct Listed {
    uint64_t serial;
    StampsByCell stamps;
  };
  struct Part {
    state::History::Stamps record;
    const StampsByCell* by_cell = nullptr;  // Null until a cell needs it.
  };
  using Key = std::pair<Cell, uint64_t>;  // With the base, or kNoBase for the contents.

  std::span<Part> PartsAfter(uint64_t base);
  const StampsByCell& ListOf(Part& part);
  const wire::Section& Encode(Key key, const state::ChangeSet& changes);

  const sync::TopicSource& source_;
  const CellIndex& index_;
  std::map<uint64_t, Listed> listed_;  // By the record's last commit.
  size_t listed_bytes_ = 0;
  std::optional<uint64_t> parts_base_;
  std::vector<Part> parts_;
  state::ChangeSet copied_;

  const wire::Section nothing_;
  wire::Section joined_;
  absl::flat_hash_map<Key, const wire::Section*> encoded_;
  size_t encoded_bytes_ = 0;
  // The first `encoded_.size()` are in use. The rest keep their memory for the next commit.
  std::deque<wire::Section> sections_;
};

}  // namespace mirrorbus::broker
