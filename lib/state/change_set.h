// Change stamps: which entities, fields and byte ranges one or more commits touched. They hold no
// values; a delta pairs them with the present ones.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/state/store.h"

namespace mirrorbus::state {

// As fb::GroupKind.
enum class GroupKind : uint8_t { kFields, kWhole, kDestroyed, kMoved };

inline bool IsDeparture(GroupKind kind) { return kind >= GroupKind::kDestroyed; }

struct ChangeSet {
  // Entities of one collection, in order of slot, to which the same thing happened.
  struct Group {
    GroupKind kind = GroupKind::kFields;
    uint32_t collection = 0;
    uint32_t first_field = 0;
    uint32_t field_count = 0;
    uint32_t first_id = 0;
    uint32_t id_count = 0;
    uint32_t first_cell = 0;  // For departures.
  };
  // A stamped vector that has runs changed only there, and perhaps in length.
  struct Run {
    uint32_t entry = 0;  // An index into `ids`.
    uint32_t column = 0;
    ByteRange bytes;
  };

  std::span<const uint16_t> FieldsOf(const Group& group) const {
    return std::span(fields).subspan(group.first_field, group.field_count);
  }
  std::span<const Id> IdsOf(const Group& group) const {
    return std::span(ids).subspan(group.first_id, group.id_count);
  }
  std::span<const Cell> CellsLeftBy(const Group& group) const {
    return std::span(cells).subspan(group.first_cell, group.id_count);
  }
  std::span<const Run> RunsOf(uint32_t entry, uint32_t column) const;
  // Starts a group whose fields, ids and cells are the next to be appended.
  Group& AddGroup(GroupKind kind, uint32_t collection);
  void SortRuns();
  void Clear();
  size_t MemoryBytes() const;

  std::vector<Group> groups;
  std::vector<uint16_t> fields;
  std::vector<Id> ids;
  std::vector<Cell> cells;
  std::vector<Run> runs;  // By entry, column and offset.
};

// Sorts one collection's changes into groups. Give it each kind of change in order of slot.
class ChangeSetBuilder {
 public:
  void Depart(GroupKind kind, Id id, Cell cell);
  void Whole(Id id) { whole_.push_back(id); }
  void Update(std::span<const Id> ids, std::span<const uint64_t> field_mask) {
    if (used_ == 0 ||
        !std::equal(field_mask.begin(), field_mask.end(), buckets_[current_].mask.begin()))
      ChooseBucket(field_mask);
    buckets_[current_].ids.insert(buckets_[current_].ids.end(), ids.begin(), ids.end());
  }
  // Narrows a vector of the last Update to these bytes, which are in order.
  void Narrow(uint32_t column, std::span<const ByteRange> ranges);
  // Appends the groups to `out`, and is ready for another collection.
  void Finish(uint32_t collection, ChangeSet& out);

 private:
  struct Bucket {
    std::vector<uint64_t> mask;
    std::vector<Id> ids;
    std::vector<ChangeSet::Run> runs;
  };
  struct Departures {
    std::vector<Id> ids;
    std::vector<Cell> cells;
  };

  void ChooseBucket(std::span<const uint64_t> field_mask);

  Departures destroyed_;
  Departures moved_;
  std::vector<Id> whole_;
  std::vector<Bucket> buckets_;  // The first `used_` are in use; the rest keep their memory.
  std::vector<uint32_t> by_mask_;
  size_t used_ = 0;
  size_t current_ = 0;
};

// The union of `parts`, less what no longer exists in the store's last commit.
ChangeSet Merge(std::span<const ChangeSet* const> parts, const Store& store);

}  // namespace mirrorbus::state
