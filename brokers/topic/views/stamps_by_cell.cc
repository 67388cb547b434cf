#include "brokers/topic/views/stamps_by_cell.h"

#include <algorithm>
#include <optional>

#include "lib/sync/fetch_ahead.h"

namespace mirrorbus::broker {
namespace {

using state::ChangeSet;

constexpr uint32_t kUnlisted = UINT32_MAX;
constexpr uint32_t kMostFetched = 64;  // Of one cell's stamps.

// Nothing for a slot that is free now.
std::optional<Cell> CellOfStamp(const ChangeSet& changes, const ChangeSet::Group& group,
                                uint32_t place, const CellIndex& index) {
  if (IsDeparture(group.kind)) return changes.CellsLeftBy(group)[place - group.first_id];
  const CellIndex::Entry* entry = index.EntryAt(group.collection, changes.ids[place].slot);
  return entry != nullptr ? std::optional(entry->cell) : std::nullopt;
}

}  // namespace

// A counting sort. Until the end, a share's `first` is the cell's number in `counted`.
StampsByCell::StampsByCell(const ChangeSet& changes, const CellIndex& index) {
  // This pass waits on memory, and is kept short so that many of its reads overlap.
  std::vector<std::optional<Cell>> cells(changes.ids.size());
  for (const ChangeSet::Group& group : changes.groups) {
    for (uint32_t entry = group.first_id; entry < group.first_id + group.id_count; ++entry)
      cells[entry] = CellOfStamp(changes, group, entry, index);
  }
  shares_.reserve(std::min(cells.size(), index.cells()));
  std::vector<CellShare> counted;
  std::vector<uint32_t> numbers(changes.ids.size(), kUnlisted);
  for (const ChangeSet::Group& group : changes.groups) {
    for (uint32_t entry = group.first_id; entry < group.first_id + group.id_count; ++entry) {
      if (!cells[entry]) continue;
      const auto [share, added] = shares_.try_emplace(*cells[entry]);
      if (added) {
        share->second.first = counted.size();
        counted.emplace_back();
      }
      CellShare& sizes = counted[numbers[entry] = share->second.first];
      ++sizes.count;
      sizes.first_bound += group.number_count;
    }
  }
  CellShare end;
  for (CellShare& share : counted) {
    share.first = std::exchange(end.first, end.first + share.count);
    share.first_bound = std::exchange(end.first_bound, end.first_bound + share.first_bound);
  }
  for (auto& [cell, share] : shares_) share = counted[share.first];
  stamps_.resize(end.first);
  bounds_.resize(end.first_bound);
  for (uint32_t place = 0; place < changes.groups.size(); ++place) {
    const ChangeSet::Group& group = changes.groups[place];
    for (uint32_t entry = group.first_id; entry < group.first_id + group.id_count; ++entry) {
      if (numbers[entry] == kUnlisted) continue;
      CellShare& next = counted[numbers[entry]];
      stamps_[next.first++] = {changes.ids[entry], place, entry};
      std::ranges::copy(changes.BoundsOf(group, entry - group.first_id),
                        bounds_.data() + next.first_bound);
      next.first_bound += group.number_count;
    }
  }
}

StampsByCell::CellShare StampsByCell::ShareOf(Cell cell) const {
  const auto found = shares_.find(cell);
  return found != shares_.end() ? found->second : CellShare();
}

void StampsByCell::FetchStamps(Cell cell) const {
  const CellShare share = ShareOf(cell);
  sync::FetchAhead(stamps_.data() + share.first,
                   std::min(share.count, kMostFetched) * sizeof(ListedStamp));
  sync::FetchAhead(bounds_.data() + share.first_bound, 0);
}

void StampsByCell::FetchRows(const ChangeSet& changes, const state::Store& store, Cell cell) const {
  const CellShare share = ShareOf(cell);
  for (const ListedStamp& stamp :
       std::span(stamps_).subspan(share.first, std::min(share.count, kMostFetched)))
    store.table(changes.groups[stamp.group].collection).Prefetch(stamp.id.slot);
}

void StampsByCell::Copy(const ChangeSet& changes, Cell cell, const state::Store* later,
                        ChangeSet& out) const {
  const CellShare share = ShareOf(cell);
  state::StampCopier copier(changes, out);
  size_t next_bound = share.first_bound;
  for (const ListedStamp& stamp : std::span(stamps_).subspan(share.first, share.count)) {
    const ChangeSet::Group& group = changes.groups[stamp.group];
    const auto bounds = std::span(bounds_).subspan(next_bound, group.number_count);
    next_bound += bounds.size();
    if (later != nullptr && !IsDeparture(group.kind)) {
      const uint8_t* row = later->table(group.collection).Row(stamp.id.slot);
      if (row == nullptr || state::CellOf(row) != cell) continue;
    }
    copier.Copy(group, stamp.entry, stamp.id, bounds);
  }
}

size_t StampsByCell::MemoryBytes() const {
  return sizeof *this + shares_.capacity() * sizeof(decltype(shares_)::value_type) +
         stamps_.capacity() * sizeof(ListedStamp) + bounds_.capacity();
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
