#include "brokers/views/sections.h"

namespace mirrorbus::broker {
namespace {

using state::ChangeSet;
using state::GroupKind;

// Past either, the cache starts again; only time is lost.
constexpr size_t kMaxSplits = 16;
constexpr size_t kMaxContentsBytes = size_t{32} << 20;
constexpr size_t kMaxSpares = 4;
constexpr size_t kMaxSpareBytes = 16384;  // For one cell.

}  // namespace

void Sections::Clear() {
  for (; !splits_.empty() && spares_.size() < kMaxSpares; splits_.pop_front()) {
    Split& spare = spares_.emplace_back(std::move(splits_.front()));
    absl::erase_if(spare.shares, [](auto& entry) {
      return entry.second.from == nullptr || entry.second.section.bytes.capacity() > kMaxSpareBytes;
    });
    for (auto& [cell, share] : spare.shares) {
      share.changes.Clear();
      share.from = nullptr;
      share.encoded = false;
    }
  }
  splits_.clear();
  contents_.clear();
  contents_bytes_ = 0;
}

void Sections::Divide(const ChangeSet& changes, Split& split) const {
  const bool public_viewed = !index_.Find(state::kPublicCells)->viewers.empty();
  for (const ChangeSet::Group& group : changes.groups) {
    const bool departure = IsDeparture(group.kind);
    for (uint32_t i = 0; i < group.id_count; ++i) {
      const state::Id id = changes.IdsOf(group)[i];
      const CellIndex::Entry* entry = departure ? index_.Find(changes.CellsLeftBy(group)[i])
                                                : index_.EntryAt(group.collection, id.slot);
      if (!departure && entry == nullptr) continue;
      const Cell cell = departure ? changes.CellsLeftBy(group)[i] : entry->cell;
      const auto add = [&](Share& share) {
        ChangeSet& out = share.changes;
        if (std::exchange(share.from, &group) != &group) {
          out.AddGroup(group.kind, group.collection).field_count = group.field_count;
          out.fields.insert(out.fields.end(), changes.FieldsOf(group).begin(),
                            changes.FieldsOf(group).end());
        }
        for (const uint16_t column :
             changes.runs.empty() ? std::span<const uint16_t>() : changes.FieldsOf(group)) {
          for (const ChangeSet::Run& run : changes.RunsOf(group.first_id + i, column)) {
            out.runs.push_back({static_cast<uint32_t>(out.ids.size()), column, run.bytes});
          }
        }
        out.ids.push_back(id);
        ++out.groups.back().id_count;
        if (departure) out.cells.push_back(cell);
      };
      if (entry != nullptr && !entry->viewers.empty()) add(split.shares[cell]);
      if (public_viewed && !state::IsPrivate(cell)) add(split.shares[state::kPublicCells]);
    }
  }
}

Sections::Split& Sections::SplitFrom(uint64_t base) {
  for (Split& split : splits_) {
    if (split.base == base) return split;
  }
  if (splits_.size() == kMaxSplits) splits_.pop_back();
  Split& split = splits_.emplace_back();
  if (!spares_.empty()) {
    split = std::move(spares_.back());
    spares_.pop_back();
  }
  split.base = base;
  const std::vector<const ChangeSet*> parts = source_.history().After(base);
  if (parts.size() == 1) {
    Divide(*parts[0], split);
  } else {
    Divide(Merge(parts, source_.store()), split);
  }
  return split;
}

const wire::Section& Sections::Changes(const CellIndex::Entry& cell, uint64_t base) {
  if (base == source_.head().commit) return nothing_;
  Split& split = SplitFrom(base);
  const auto found = split.shares.find(cell.cell);
  if (found == split.shares.end()) return nothing_;
  Share& share = found->second;
  if (!std::exchange(share.encoded, true))
    wire::EncodeSection(source_.store(), share.changes, share.section);
  return share.section;
}

const wire::Section& Sections::Contents(const CellIndex::Entry& cell) {
  if (const auto found = contents_.find(cell.cell); found != contents_.end()) return found->second;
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
  if (changes.ids.empty()) return nothing_;
  if (contents_bytes_ > kMaxContentsBytes) {
    contents_.clear();
    contents_bytes_ = 0;
  }
  wire::Section& section = contents_[cell.cell];
  wire::EncodeSection(store, changes, section);
  contents_bytes_ += section.bytes.size();
  return section;
}

}  // namespace mirrorbus::broker
