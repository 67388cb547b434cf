#include "brokers/topic/views/lazy_values.h"

#include <algorithm>
#include <string_view>

namespace mirrorbus::broker {
namespace {

// As in schemas/builtin.fbs.
constexpr std::string_view kMapEntryType = "mirrorbus.builtin.MapEntry";
constexpr std::string_view kMapBlobType = "mirrorbus.builtin.MapBlob";
constexpr uint16_t kMapEntryKindId = 1;
constexpr uint8_t kLazyKind = 6;

// A publisher may have given these names to any type at all.
const state::Table* KeyedTable(const state::Store& store, std::string_view name) {
  const state::Table* table = store.Find(name);
  return table != nullptr && table->type()->key ? table : nullptr;
}

}  // namespace

void DropHiddenLazyCells(state::CellSet& view, const state::Store& store, const CellIndex& index) {
  if (std::ranges::none_of(view, state::IsLazy)) return;
  const state::Table* entries = KeyedTable(store, kMapEntryType);
  const state::Table* blobs = KeyedTable(store, kMapBlobType);
  const auto key_is_in_view = [&](CellIndex::Member member) {
    if (entries == nullptr || &store.table(member >> 32) != blobs) return false;
    const state::MaybeBytes path = blobs->Read(blobs->Row(member), *blobs->type()->key);
    const uint8_t* entry = path ? entries->FindKey(*path) : nullptr;
    return entry != nullptr && state::Covers(view, state::CellOf(entry));
  };
  const auto may_show = [&](Cell cell) {
    if (!state::IsLazy(cell)) return true;
    const CellIndex::Entry* held = index.Find(cell);
    return held != nullptr && !held->members.empty() &&
           std::ranges::all_of(held->members, key_is_in_view);
  };
  state::CellSet shown;
  std::ranges::copy_if(view, std::back_inserter(shown), may_show);
  view = std::move(shown);
}

bool ChangesLazyValues(const state::ChangeSet& changes, const state::Store& store) {
  const state::Table* entries = KeyedTable(store, kMapEntryType);
  const state::Table* blobs = KeyedTable(store, kMapBlobType);
  if (entries == nullptr || blobs == nullptr) return false;
  const std::optional<uint32_t> kind = state::ColumnWithId(*entries->type(), kMapEntryKindId);
  const auto may_be_lazy = [&](state::Id id) {
    const uint8_t* row = entries->Find(id);
    const state::MaybeBytes bytes =
        row != nullptr && kind ? entries->Read(row, *kind) : std::nullopt;
    return !bytes || bytes->size() != 1 || bytes->front() == kLazyKind;
  };
  return std::ranges::any_of(changes.groups, [&](const state::ChangeSet::Group& group) {
    const state::Table* table = &store.table(group.collection);
    return table == blobs || (table == entries && blobs->size() != 0 &&
                              std::ranges::any_of(changes.IdsOf(group), may_be_lazy));
  });
}

}  // namespace mirrorbus::broker
