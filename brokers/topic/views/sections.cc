#include "brokers/topic/views/sections.h"

#include <algorithm>
#include <array>

#include "lib/sync/fetch_ahead.h"
#include "lib/wire/groups/compression.h"
#include "lib/wire/groups/group_writer.h"

namespace mirrorbus::broker {
namespace {

using state::ChangeSet;
using state::GroupKind;

constexpr uint64_t kNoBase = UINT64_MAX;
constexpr size_t kMostFetchedBytes = 256;  // Of one section.
// Past either, that cache starts again; only time is lost.
constexpr size_t kMaxListedBytes = size_t{32} << 20;
constexpr size_t kMaxEncodedBytes = size_t{32} << 20;
// What is kept for the next commit: of each piece of working memory, and of the sections' cache.
constexpr size_t kMaxSpareBytes = 16384;
constexpr size_t kMaxSpareEncodedBytes = size_t{1} << 20;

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
  cached_.clear();
  bytes_.clear();
  if (cached_.capacity() * sizeof(CachedSection) > kMaxSpareEncodedBytes) cached_.shrink_to_fit();
  if (bytes_.capacity() > kMaxSpareEncodedBytes) bytes_.shrink_to_fit();
  joined_.Clear(kMaxSpareBytes);
  if (copied_.MemoryBytes() > kMaxSpareBytes) copied_ = {};
  if (merged_.MemoryBytes() > kMaxSpareBytes) merged_ = {};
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

// A cell's place may be left from an earlier commit, and is then another cell's or nobody's.
bool Sections::HasCached(const CellIndex::Entry& cell) const {
  return cell.section_place < cached_.size() && cached_[cell.section_place].cell == cell.cell;
}

const Sections::CachedSection* Sections::FindCached(const CellIndex::Entry& cell,
                                                    uint64_t base) const {
  if (!HasCached(cell)) return nullptr;
  for (uint32_t place = cell.section_place;; place = cached_[place].earlier) {
    if (cached_[place].base == base) return &cached_[place];
    if (cached_[place].earlier == place) return nullptr;
  }
}

wire::SectionRef Sections::RefTo(const CachedSection& cached) const {
  wire::SectionRef section = cached.section;
  section.bytes = std::span(bytes_).subspan(cached.offset, cached.size);
  return section;
}

wire::SectionRef Sections::Encode(const CellIndex::Entry& cell, uint64_t base,
                                  const ChangeSet& changes) {
  if (bytes_.size() + cached_.size() * sizeof(CachedSection) > kMaxEncodedBytes) {
    cached_.clear();
    bytes_.clear();
  }
  wire::EncodeGroups(source_.store(), changes, wire::kMaxExpandedBytes, encoding_);
  wire::SectionRef section = encoding_.ref();
  const state::Bytes bytes = std::exchange(section.bytes, {});
  const uint32_t place = cached_.size();
  cached_.push_back({cell.cell, base, HasCached(cell) ? cell.section_place : place, bytes_.size(),
                     bytes.size(), section});
  cell.section_place = place;
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  encoding_.Clear(kMaxSpareBytes);
  return RefTo(cached_.back());
}

wire::Section& Sections::BeginFrame() {
  joined_.Clear(kMaxSpareBytes);
  return joined_;
}

void Sections::FetchAhead(const CellIndex::Entry& cell, uint64_t base) {
  if (cell.touched_at <= base || cell.cell == state::kPublicCells) return;
  if (const CachedSection* cached = FindCached(cell, base)) {
    return sync::FetchAhead(bytes_.data() + cached->offset,
                            std::min(cached->size, kMostFetchedBytes));
  }
  for (Part& part : PartsAfter(base)) ListOf(part).FetchStamps(cell.cell);
}

wire::SectionRef Sections::Changes(const CellIndex::Entry& cell, uint64_t base) {
  if (base == source_.head().commit) return {};
  if (const CachedSection* cached = FindCached(cell, base)) return RefTo(*cached);
  const state::Store& store = source_.store();
  const std::span<Part> parts = PartsAfter(base);
  copied_.Clear();
  if (cell.cell == state::kPublicCells) {
    for (const Part& part : parts) CopyPublicStamps(*part.record.changes, index_, copied_);
  } else {
    for (Part& part : parts) ListOf(part).FetchRows(*part.record.changes, store, cell.cell);
    for (Part& part : parts) {
      const state::Store* later = &part != &parts.back() ? &store : nullptr;
      ListOf(part).Copy(*part.record.changes, cell.cell, later, copied_);
    }
  }
  if (parts.size() == 1 || copied_.ids.empty()) return Encode(cell, base, copied_);
  const ChangeSet destroyed =
      store.view ? DestroyedElsewhere(copied_, source_.history().After(base)) : ChangeSet();
  merger_.Merge(std::array<const ChangeSet*, 2>{&copied_, &destroyed}, store, merged_);
  return Encode(cell, base, merged_);
}

void Sections::ListDepartures(const CellIndex::Entry& cell, uint64_t base,
                              std::vector<Departure>& departures) {
  departures.clear();
  if (cell.touched_at <= base) return;
  for (Part& part : PartsAfter(base)) {
    ListOf(part).VisitDepartures(
        *part.record.changes, cell.cell, [&](const ChangeSet::Group& group, state::Id id) {
          departures.push_back({group.kind, group.collection, id, part.record.last_commit});
        });
  }
}

wire::SectionRef Sections::Contents(const CellIndex::Entry& cell) {
  if (const CachedSection* cached = FindCached(cell, kNoBase)) return RefTo(*cached);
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
  return Encode(cell, kNoBase, changes);
}

}  // namespace mirrorbus::broker
