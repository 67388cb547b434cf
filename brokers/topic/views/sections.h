// Each cell's share of a frame, encoded once for all its viewers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "brokers/topic/views/stamps_by_cell.h"
#include "lib/sync/send/topic_source.h"

namespace mirrorbus::broker {

class Sections {
 public:
  struct Departure {
    state::GroupKind kind = state::GroupKind::kMoved;
    uint32_t collection = 0;
    state::Id id;
    uint64_t commit = 0;  // The last of the history's record that has it.
  };

  Sections(const sync::TopicSource& source, const CellIndex& index)
      : source_(source), index_(index) {}

  // Call it whenever the source changes.
  void Clear();

  // Starts fetching what Changes will read. A view calls it for all its cells first, so that their
  // waits for memory overlap.
  void FetchAhead(const CellIndex::Entry& cell, uint64_t base);
  // What changed in a viewed cell after commit `base`, which history reaches. Empty if nothing did.
  wire::SectionRef Changes(const CellIndex::Entry& cell, uint64_t base);
  // All the entities of a cell. Both results are valid until the next call. Past
  // wire::kMaxExpandedBytes of values, they have only their `value_bytes`.
  wire::SectionRef Contents(const CellIndex::Entry& cell);
  // Replaces `departures` with those from a viewed cell after commit `base`.
  void ListDepartures(const CellIndex::Entry& cell, uint64_t base,
                      std::vector<Departure>& departures);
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
  struct CachedSection {
    Cell cell = 0;
    uint64_t base = 0;     // kNoBase for the contents.
    uint32_t earlier = 0;  // The place of the cell's section before this one, or else its own.
    size_t offset = 0;     // In `bytes_`, which may move.
    size_t size = 0;
    wire::SectionRef section;  // With no bytes.
  };

  std::span<Part> PartsAfter(uint64_t base);
  const StampsByCell& ListOf(Part& part);
  bool HasCached(const CellIndex::Entry& cell) const;
  const CachedSection* FindCached(const CellIndex::Entry& cell, uint64_t base) const;
  wire::SectionRef RefTo(const CachedSection& cached) const;
  wire::SectionRef Encode(const CellIndex::Entry& cell, uint64_t base,
                          const state::ChangeSet& changes);

  const sync::TopicSource& source_;
  const CellIndex& index_;
  std::map<uint64_t, Listed> listed_;  // By the record's last commit.
  size_t listed_bytes_ = 0;
  std::optional<uint64_t> parts_base_;
  std::vector<Part> parts_;
  state::ChangeSet copied_;
  state::StampMerger merger_;
  state::ChangeSet merged_;

  wire::Section encoding_;
  wire::Section joined_;
  // The sections of the present commit. They lie side by side, so that writing the next one and
  // reading another miss the processor's cache seldom.
  std::vector<CachedSection> cached_;
  std::vector<uint8_t> bytes_;
};

}  // namespace mirrorbus::broker
