// Which elements of a vector a change has touched.
#include <algorithm>

#include "lib/state/table.h"
#include "mirrorbus/detail/collection.h"

namespace mirrorbus::detail {
namespace {

// As Table::EditedRanges: in each block, from the first byte that differs to the last.
void AppendDifferingRanges(Bytes old, Bytes now, std::vector<state::ByteRange>& out) {
  const auto add = [&out](size_t from, size_t to) {
    if (from < to) out.push_back({static_cast<uint32_t>(from), static_cast<uint32_t>(to - from)});
  };
  const size_t common = std::min(old.size(), now.size());
  for (size_t block = 0; block < common; block += state::kBlockBytes) {
    size_t from = block;
    size_t to = std::min(block + state::kBlockBytes, common);
    if (std::memcmp(&old[from], &now[from], to - from) == 0) continue;
    while (old[from] == now[from]) ++from;
    while (old[to - 1] == now[to - 1]) --to;
    add(from, to);
  }
  add(common, now.size());
}

}  // namespace

std::vector<ElementRange> RowChange::ChangedRanges(size_t field) const {
  if (!after.Exists() || (before.Exists() && before.SameField(after, field))) return {};
  const Binding& binding = *after.binding_;
  const bool journaled = before.Exists() && before.binding_ == after.binding_ &&
                         state::Table::Written(after.row_) != 0 &&
                         binding.table->Before(after.row_) == before.row_;
  std::vector<state::ByteRange> bytes;
  if (!journaled || !binding.table->EditedRanges(after.row_, binding.places[field].column, bytes)) {
    AppendDifferingRanges(before.Exists() ? before.Stored(field).value_or(Bytes()) : Bytes(),
                          after.Stored(field).value_or(Bytes()), bytes);
  }
  const size_t size = after.Type().fields[field].size;
  std::vector<ElementRange> ranges;
  for (const state::ByteRange range : bytes) {
    const size_t first = range.offset / size;
    const size_t end = (size_t{range.offset} + range.length + size - 1) / size;
    if (ranges.empty() || first > ranges.back().first + ranges.back().count)
      ranges.push_back({.first = first});
    ranges.back().count = end - ranges.back().first;
  }
  return ranges;
}

std::vector<uint8_t> RowChange::BytesBefore(size_t field, size_t offset, size_t size) const {
  const Binding::FieldPlace& place = before.binding_->places[field];
  if (place.offset == 0) return {};  // A vector's default is empty.
  return before.binding_->table->ReadPart(before.row_, place.column, offset, size);
}

}  // namespace mirrorbus::detail
