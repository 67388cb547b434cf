// Change stamps: which entities, fields and byte ranges one or more commits touched. They hold no
// values, only bounds on how far numbers moved; a delta pairs them with the present values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lib/state/stamps/moves.h"
#include "lib/state/store.h"

namespace mirrorbus::state {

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
    // For kFields: the numbers of its fields, if their moves are bounded. Otherwise 0.
    uint32_t number_count = 0;
    bool block_bounds = false;  // Each block of its entities shares its bounds.
    size_t first_bound = 0;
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
  // One for each number of the entity at place `i` of a group.
  std::span<const MoveBound> BoundsOf(const Group& group, size_t i) const {
    const size_t place = group.block_bounds ? i / kBlockEntities : i;
    return std::span(bounds).subspan(group.first_bound + place * group.number_count,
                                     group.number_count);
  }
  std::span<const Run> RunsOf(uint32_t entry, uint32_t column) const;
  // Starts a group whose fields, ids, cells and bounds are the next to be appended.
  Group& AddGroup(GroupKind kind, uint32_t collection);
  void SortRuns();
  void Clear();
  size_t MemoryBytes() const;

  std::vector<Group> groups;
  std::vector<uint16_t> fields;
  std::vector<Id> ids;
  std::vector<Cell> cells;
  std::vector<MoveBound> bounds;
  std::vector<Run> runs;  // By entry, column and offset.
};

// Copies stamps, in their order, to the end of another set.
class StampCopier {
 public:
  StampCopier(const ChangeSet& from, ChangeSet& to) : from_(from), to_(to) {}
  // `entry` is an index into `from.ids`.
  void Copy(const ChangeSet::Group& group, uint32_t entry) {
    Copy(group, entry, from_.ids[entry], from_.BoundsOf(group, entry - group.first_id));
  }
  // For a caller that has the entry's id and bounds at hand.
  void Copy(const ChangeSet::Group& group, uint32_t entry, Id id,
            std::span<const MoveBound> bounds);

 private:
  const ChangeSet& from_;
  ChangeSet& to_;
  const ChangeSet::Group* last_group_ = nullptr;
};

// Sorts one collection's changes into groups. Give it each kind of change in order of slot.
class ChangeSetBuilder {
 public:
  explicit ChangeSetBuilder(bool block_bounds = false) : block_bounds_(block_bounds) {}

  void Depart(GroupKind kind, Id id, Cell cell);
  void Whole(Id id) { whole_.push_back(id); }
  // Chooses the fields that the next Update stamps. Returns how many entities that may take.
  size_t SelectFields(const Table& table, std::span<const uint64_t> field_mask) {
    if (used_ == 0 ||
        !std::equal(field_mask.begin(), field_mask.end(), buckets_[current_].mask.begin()))
      ChooseBucket(table, field_mask);
    return block_bounds_ ? kBlockEntities - buckets_[current_].ids.size() % kBlockEntities : 1;
  }
  // The numbers of those fields. Empty unless each of the fields has numbers.
  const NumberList& numbers() const { return buckets_[current_].numbers; }
  // Returns a bound for each of numbers(), which the caller raises to cover these entities.
  std::span<MoveBound> Update(std::span<const Id> ids);
  // Narrows a vector of the last Update to these bytes, which are in order.
  void Narrow(uint32_t column, std::span<const ByteRange> ranges);
  // Appends the groups to `out`, and is ready for another collection.
  void Finish(uint32_t collection, ChangeSet& out);

 private:
  struct Bucket {
    std::vector<uint64_t> mask;
    std::vector<uint16_t> fields;
    NumberList numbers;
    std::vector<Id> ids;
    std::vector<MoveBound> bounds;
    std::vector<ChangeSet::Run> runs;
  };
  struct Departures {
    std::vector<Id> ids;
    std::vector<Cell> cells;
  };

  void ChooseBucket(const Table& table, std::span<const uint64_t> field_mask);

  bool block_bounds_;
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

// Merges as Merge does, and keeps its memory from one small merge to the next.
class StampMerger {
 public:
  StampMerger();
  ~StampMerger();
  // Replaces `merged`, which is none of `parts`.
  void Merge(std::span<const ChangeSet* const> parts, const Store& store, ChangeSet& merged);

 private:
  struct Workspace;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace mirrorbus::state
