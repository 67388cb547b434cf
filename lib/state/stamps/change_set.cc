#include "lib/state/stamps/change_set.h"

#include <tuple>
#include <utility>

namespace mirrorbus::state {

std::span<const ChangeSet::Run> ChangeSet::RunsOf(uint32_t entry, uint32_t column) const {
  const auto [first, last] = std::equal_range(
      runs.begin(), runs.end(), Run{entry, column}, [](const Run& a, const Run& b) {
        return std::tie(a.entry, a.column) < std::tie(b.entry, b.column);
      });
  return {first, last};
}

ChangeSet::Group& ChangeSet::AddGroup(GroupKind kind, uint32_t collection) {
  return groups.emplace_back(Group{.kind = kind,
                                   .collection = collection,
                                   .first_field = static_cast<uint32_t>(fields.size()),
                                   .first_id = static_cast<uint32_t>(ids.size()),
                                   .first_cell = static_cast<uint32_t>(cells.size()),
                                   .first_bound = bounds.size()});
}

void ChangeSet::SortRuns() {
  std::sort(runs.begin(), runs.end(), [](const Run& a, const Run& b) {
    return std::tie(a.entry, a.column, a.bytes.offset) <
           std::tie(b.entry, b.column, b.bytes.offset);
  });
}

void ChangeSet::Clear() {
  groups.clear();
  fields.clear();
  ids.clear();
  cells.clear();
  bounds.clear();
  runs.clear();
}

size_t ChangeSet::MemoryBytes() const {
  return groups.capacity() * sizeof(Group) + fields.capacity() * sizeof(uint16_t) +
         ids.capacity() * sizeof(Id) + cells.capacity() * sizeof(Cell) + bounds.capacity() +
         runs.capacity() * sizeof(Run);
}

void StampCopier::Copy(const ChangeSet::Group& group, uint32_t entry, Id id,
                       std::span<const MoveBound> bounds) {
  const std::span<const uint16_t> fields = from_.FieldsOf(group);
  if (std::exchange(last_group_, &group) != &group || to_.groups.empty()) {
    ChangeSet::Group& copy = to_.AddGroup(group.kind, group.collection);
    copy.field_count = group.field_count;
    copy.number_count = group.number_count;
    to_.fields.insert(to_.fields.end(), fields.begin(), fields.end());
  }
  for (const uint16_t column : from_.runs.empty() ? std::span<const uint16_t>() : fields) {
    for (const ChangeSet::Run& run : from_.RunsOf(entry, column))
      to_.runs.push_back({static_cast<uint32_t>(to_.ids.size()), column, run.bytes});
  }
  to_.bounds.insert(to_.bounds.end(), bounds.begin(), bounds.end());
  to_.ids.push_back(id);
  ++to_.groups.back().id_count;
  if (IsDeparture(group.kind))
    to_.cells.push_back(from_.CellsLeftBy(group)[entry - group.first_id]);
}

void ChangeSetBuilder::Depart(GroupKind kind, Id id, Cell cell) {
  Departures& list = kind == GroupKind::kMoved ? moved_ : destroyed_;
  list.ids.push_back(id);
  list.cells.push_back(cell);
}

void ChangeSetBuilder::ChooseBucket(const Table& table, std::span<const uint64_t> field_mask) {
  const auto place = std::partition_point(by_mask_.begin(), by_mask_.end(), [&](uint32_t bucket) {
    const std::vector<uint64_t>& mask = buckets_[bucket].mask;
    return std::lexicographical_compare(mask.begin(), mask.end(), field_mask.begin(),
                                        field_mask.end());
  });
  if (place != by_mask_.end() &&
      std::equal(field_mask.begin(), field_mask.end(), buckets_[*place].mask.begin())) {
    current_ = *place;
    return;
  }
  if (used_ == buckets_.size()) buckets_.emplace_back();
  current_ = used_++;
  Bucket& bucket = buckets_[current_];
  bucket.mask.assign(field_mask.begin(), field_mask.end());
  bucket.fields.clear();
  for (size_t word = 0; word < field_mask.size(); ++word) {
    for (uint64_t bits = field_mask[word]; bits != 0; bits &= bits - 1)
      bucket.fields.push_back(word * 64 + std::countr_zero(bits));
  }
  bucket.numbers = NumbersOf(table, bucket.fields);
  by_mask_.insert(place, current_);
}

// Inlined where the count is known to be small, the copy becomes a string instruction, which is
// slow to start.
[[gnu::noinline]] std::span<MoveBound> ChangeSetBuilder::Update(std::span<const Id> ids) {
  Bucket& bucket = buckets_[current_];
  if (!block_bounds_ || bucket.ids.size() % kBlockEntities == 0)
    bucket.bounds.resize(bucket.bounds.size() + bucket.numbers.size());
  bucket.ids.insert(bucket.ids.end(), ids.begin(), ids.end());
  return std::span(bucket.bounds).last(bucket.numbers.size());
}

void ChangeSetBuilder::Narrow(uint32_t column, std::span<const ByteRange> ranges) {
  Bucket& bucket = buckets_[current_];
  const uint32_t entry = bucket.ids.size() - 1;
  // The empty run is there even if only the length changed.
  bucket.runs.push_back({entry, column, {}});
  for (const ByteRange& range : ranges) {
    ByteRange& last = bucket.runs.back().bytes;
    if (last.length == 0) {
      last = range;
    } else if (range.offset <= last.offset + last.length) {
      last.length = std::max(last.length, range.offset + range.length - last.offset);
    } else if (range.length != 0) {
      bucket.runs.push_back({entry, column, range});
    }
  }
}

void ChangeSetBuilder::Finish(uint32_t collection, ChangeSet& out) {
  const auto add = [&](GroupKind kind, std::vector<Id>& ids) {
    if (ids.empty()) return;
    out.AddGroup(kind, collection).id_count = ids.size();
    out.ids.insert(out.ids.end(), ids.begin(), ids.end());
    ids.clear();
  };
  for (Departures* list : {&destroyed_, &moved_}) {
    add(list == &moved_ ? GroupKind::kMoved : GroupKind::kDestroyed, list->ids);
    out.cells.insert(out.cells.end(), list->cells.begin(), list->cells.end());
    list->cells.clear();
  }
  add(GroupKind::kWhole, whole_);
  for (Bucket& bucket : std::span(buckets_).first(used_)) {
    add(GroupKind::kFields, bucket.ids);
    ChangeSet::Group& group = out.groups.back();
    group.field_count = bucket.fields.size();
    out.fields.insert(out.fields.end(), bucket.fields.begin(), bucket.fields.end());
    group.number_count = bucket.numbers.size();
    group.block_bounds = block_bounds_;
    out.bounds.insert(out.bounds.end(), bucket.bounds.begin(), bucket.bounds.end());
    bucket.bounds.clear();
    for (const ChangeSet::Run& run : bucket.runs) {
      out.runs.push_back({group.first_id + run.entry, run.column, run.bytes});
    }
    bucket.runs.clear();
  }
  used_ = 0;
  by_mask_.clear();
}

}  // namespace mirrorbus::state
