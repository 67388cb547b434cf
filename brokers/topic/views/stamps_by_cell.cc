#include "brokers/topic/views/stamps_by_cell.h"

#include <algorithm>
#include <optional>

namespace mirrorbus::broker {
namespace {

using state::ChangeSet;

constexpr uint32_t kNoStamp = UINT32_MAX;

// Nothing for a slot that is free now.
std::optional<Cell> CellOfStamp(const ChangeSet& changes, const ChangeSet::Group& group,
                                uint32_t place, const CellIndex& index) {
  if (IsDeparture(group.kind)) return changes.CellsLeftBy(group)[place - group.first_id];
  const CellIndex::Entry* entry = index.EntryAt(group.collection, changes.ids[place].slot);
  return entry != nullptr ? std::optional(entry->cell) : std::nullopt;
}

}  // namespace

StampsByCell::StampsByCell(const ChangeSet& changes, const CellIndex& index)
    : next_(changes.ids.size()) {
  for (size_t left = changes.groups.size(); left > 0; --left) {
    const ChangeSet::Group& group = changes.groups[left - 1];
    for (uint32_t place = group.first_id + group.id_count; place-- > group.first_id;) {
      if (const std::optional<Cell> cell = CellOfStamp(changes, group, place, index))
        next_[place] = std::exchange(first_.try_emplace(*cell, kNoStamp).first->second, place);
    }
  }
}

void StampsByCell::Copy(const ChangeSet& changes, const CellIndex& index,
                        const CellIndex::Entry& cell, ChangeSet& out) const {
  const auto first = first_.find(cell.cell);
  if (first == first_.end()) return;
  state::StampCopier copier(changes, out);
  auto group = changes.groups.begin();
  for (uint32_t place = first->second; place != kNoStamp; place = next_[place]) {
    const auto ends_before = [place](const ChangeSet::Group& candidate) {
      return candidate.first_id + candidate.id_count <= place;
    };
    if (ends_before(*group)) group = std::partition_point(group, changes.groups.end(), ends_before);
    if (IsDeparture(group->kind) ||
        index.EntryAt(group->collection, changes.ids[place].slot) == &cell) {
      copier.Copy(*group, place);
    }
  }
}

size_t StampsByCell::MemoryBytes() const {
  return sizeof *this + first_.capacity() * sizeof(decltype(first_)::value_type) +
         next_.capacity() * sizeof(uint32_t);
}

void CopyPublicStamps(const ChangeSet& changes, const CellIndex& index, ChangeSet& out) {
  state::StampCopier copier(changes, out);
  for (const ChangeSet::Group& group : changes.groups) {
    for (uint32_t place = group.first_id; place < group.first_id + group.id_count; ++place) {
      const std::optional<Cell> cell = CellOfStamp(changes, group, place, index);
      if (cell && !state::IsPrivate(*cell)) copier.Copy(group, place);
    }
  }
}

}  // namespace mirrorbus::broker
