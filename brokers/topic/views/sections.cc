#include "brokers/topic/views/sections.h"

#include <algorithm>
#include <array>

#include "lib/wire/groups/compression.h"
#include "lib/wire/groups/group_writer.h"

namespace mirrorbus::broker {
namespace {

using state::ChangeSet;
using state::GroupKind;

constexpr uint64_t kNoBase = UINT64_MAX;
// Past either, that cache starts again; only time is lost.
constexpr size_t kMaxListedBytes = size_t{32} << 20;
constexpr size_t kMaxEncodedBytes = size_t{32} << 20;
constexpr size_t kMaxSpareBytes = 16384;  // For one section.

bool WasDestroyed(const ChangeSet& changes, uint32_t collection, state::Id id) {
  return std::ranges::any_of(changes.groups, [&](const ChangeSet::Group& group) {
    return group.kind == GroupKind::kDestroyed && group.collection == collection &&
           std::ranges::binary_search(changes.IdsOf(group), id);
  });
}

// The entities that moved out of a cell, by its `stamps`, and were then destroyed in another. Only
// stamps can show these to a relay, since its store also lacks those that live on in other cells.
ChangeSet DestroyedElsewhere(const ChangeSet& stamps, std::span<const ChangeSet* const> commits) {
  ChangeSet destroyed;
  for (const ChangeSet::Group& group : stamps.groups) {
    for (uint32_t i = 0; group.kind == GroupKind::kMoved && i < group.id_count; ++i) {
      const state::Id id = stamps.IdsOf(group)[i];
      if (std::ranges::none_of(commits, [&](const ChangeSet* commit) {
            return WasDestroyed(*commit, group.collection, id);
          })) {
        continue;
      }
      destroyed.AddGroup(GroupKind::kDestroyed, group.collection).id_count = 1;
      destroyed.ids.push_back(id);
      destroyed.cells.push_back(stamps.CellsLeftBy(group)[i]);
    }
  }
  return destroyed;
}

}  // namespace

void Sections::Clear() {
  sections_.resize(encoded_.size());
  for (wire::Section& section : sections_) section.Clear(kMaxSpareBytes);
  joined_.Clear(kMaxSpareBytes);
  encoded_.erase(encoded_.begin(), encoded_.end());  // Unlike clear(), this keeps the memory.
  encoded_bytes_ = 0;
  if (copied_.MemoryBytes() > kMaxSpareBytes) copied_ = {};
  parts_base_.reset();
  const uint64_t oldest = source_.ready() ? source_.history().oldest_base() : UINT64_MAX;
  for (auto it = listed_.begin(); it != listed_.end() && it->first <= oldest;
       it = listed_.erase(it))
    listed_bytes_ -= it->second.stamps.MemoryBytes();
}

std::span<Sections::Part> Sections::PartsAfter(uint64_t base) {
  if (std::exchange(parts_base_, base) == base) return parts_;
  if (listed_bytes_ > kMaxListedBytes) {
    listed_.clear();
    listed_bytes_ = 0;
  }
  parts_.clear();
  for (const state::History::Stamps& record : source_.history().RecordsAfter(base))
    parts_.push_back({record});
  return parts_;
}

const StampsByCell& Sections::ListOf(Part& part) {
  if (part.by_cell != nullptr) return *part.by_cell;
  const auto& [changes, last_commit, serial] = part.record;
  auto found = listed_.find(last_commit);
  if (found == listed_.end() || found->second.serial != serial) {
    if (found != listed_.end()) listed_bytes_ -= found->second.stamps.MemoryBytes();
    found = listed_.insert_or_assign(last_commit, Listed{serial, {*changes, index_}}).first;
    listed_bytes_ += found->second.stamps.MemoryBytes();
  }
  part.by_cell = &found->second.stamps;
  return *part.by_cell;
}

const wire::Section& Sections::Encode(Key key, const ChangeSet& changes) {
  if (encoded_bytes_ > kMaxEncodedBytes) {
    encoded_.clear();
    sections_.clear();
    encoded_bytes_ = 0;
  }
  if (sections_.size() == encoded_.size()) sections_.emplace_back();
  wire::Section& section = sections_[encoded_.size()];
  wire::EncodeGroups(source_.store(), changes, wire::kMaxExpandedBytes, section);
  encoded_.emplace(key, &section);
  encoded_bytes_ += sizeof section + section.capacity();
  return section;
}

wire::Section& Sections::BeginFrame() {
  joined_.Clear(kMaxSpareBytes);
  return joined_;
}

const wire::Section& Sections::Changes(const CellIndex::Entry& cell, uint64_t base) {
  if (base == source_.head().commit) return nothing_;
  const Key key(cell.cell, base);
  if (const auto found = encoded_.find(key); found != encoded_.end()) return *found->second;
  const std::span<Part> parts = PartsAfter(base);
  copied_.Clear();
  for (Part& part : parts) {
    if (cell.cell == state::kPublicCells) {
      CopyPublicStamps(*part.record.changes, index_, copied_);
    } else {
      ListOf(part).Copy(*part.record.changes, index_, cell, copied_);
    }
  }
  if (copied_.ids.empty()) return nothing_;
  if (parts.size() == 1) return Encode(key, copied_);
  const state::Store& store = source_.store();
  const ChangeSet destroyed =
      store.view ? DestroyedElsewhere(copied_, source_.history().After(base)) : ChangeSet();
  return Encode(key, Merge(std::array<const ChangeSet*, 2>{&copied_, &destroyed}, store));
}

const wire::Section& Sections::Contents(const CellIndex::Entry& cell) {
  const Key key(cell.cell, kNoBase);
  if (const auto found = encoded_.find(key); found != encoded_.end()) return *found->second;
  const state::Store& store = source_.store();
  ChangeSet changes;
  const auto add = [&](uint32_t collection, const uint8_t* row) {
    if (changes.groups.empty() || changes.groups.back().collection != collection)
      changes.AddGroup(GroupKind::kWhole, collection);
    changes.ids.push_back(state::IdOf(row));
    ++changes.groups.back().id_count;
  };
  std::vector<CellIndex::Member> members = cell.members;
  std::sort(members.begin(), members.end());
  for (const CellIndex::Member member : members)
    add(member >> 32, store.table(member >> 32).Row(member));
  for (uint32_t collection = 0;
       cell.cell == state::kPublicCells && collection < store.collections(); ++collection) {
    const state::Table& table = store.table(collection);
    for (const uint8_t* row = table.From(0); row != nullptr;
         row = table.From(state::SlotOf(row) + 1)) {
      if (!state::IsPrivate(state::CellOf(row))) add(collection, row);
    }
  }
  return changes.ids.empty() ? nothing_ : Encode(key, changes);
}

}  // namespace mirrorbus::broker
