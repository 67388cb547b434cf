// Applies checked frames: the one way in which a broker's or a mirror's store changes.
#include <array>

#include "absl/container/inlined_vector.h"
#include "lib/wire/columns.h"
#include "lib/wire/frame.h"
#include "lib/wire/groups/group_format.h"
#include "schemas/descriptor/numbers.h"

namespace mirrorbus::wire {
namespace {

using state::ChangeSet;
using state::GroupKind;
using state::Id;
using state::MoveBound;
using state::Table;

// Rows are worked on a block at a time, while they are in the nearest cache.
static_assert(kBlockEntities <= Table::kRehashBatch);

void Drop(Table& table, uint8_t* row) {
  table.Erase(row);
  table.Rehash(row);
}

void ApplyPatch(Table& table, uint8_t* row, uint32_t column, size_t size, Cursor& cursor) {
  size_t carried = 0;
  Cursor runs = cursor;
  cursor.Runs(size, [&carried](size_t, Bytes bytes) { carried += bytes.size(); });
  // Growth always comes with its contents. If it does not, this is not the value that the patch
  // was made for, and the digest will say so.
  if (row == table.scrap() || size > table.Read(row, column).value_or(Bytes()).size() + carried)
    return;
  table.Resize(row, column, size);
  runs.Runs(size,
            [&](size_t offset, Bytes bytes) { table.WriteRange(row, column, offset, bytes); });
}

void CopyColumn(const Table::Column& place, const uint8_t* in, std::span<uint8_t* const> rows) {
  WithSize(place.size, [in, rows, offset = size_t{place.offset}](auto size) mutable {
#pragma GCC unroll 4
    for (uint8_t* row : rows) {
      std::memcpy(row + offset, in, size);
      in += size;
    }
  });
}

// The table's scrap row stands for an entity that is not held.
void ApplyColumn(Table& table, uint32_t column, std::span<uint8_t* const> rows, Cursor& cursor) {
  const Table::Column& place = table.columns()[column];
  if (place.fixed()) return CopyColumn(place, cursor.Take(place.size * rows.size()).data(), rows);
  for (uint8_t* row : rows) {
    const uint32_t tag = cursor.Varint();
    if (IsPatch(tag)) {
      ApplyPatch(table, row, column, SizeInTag(tag), cursor);
      continue;
    }
    const state::MaybeBytes value = tag == 0 ? state::MaybeBytes() : cursor.Take(SizeInTag(tag));
    if (row != table.scrap()) table.Write(row, column, value);
  }
}

// As ApplyColumn, for rows that were just created. A whole entity has no patches.
void FillColumn(Table& table, uint32_t column, std::span<uint8_t* const> rows, Cursor& cursor) {
  const Table::Column& place = table.columns()[column];
  if (place.fixed()) return CopyColumn(place, cursor.Take(place.size * rows.size()).data(), rows);
  Cursor in = cursor;  // A copy stays in registers.
  for (uint8_t* row : rows) {
    if (const uint32_t tag = in.Varint()) table.WriteFirst(row, column, in.Take(SizeInTag(tag)));
  }
  cursor = in;
}

void SkipColumn(const Table::Column& place, size_t count, Cursor& cursor) {
  if (place.fixed()) cursor.Take(place.size * count);
  for (size_t i = 0; !place.fixed() && i < count; ++i) {
    if (const uint32_t tag = cursor.Varint()) cursor.Take(SizeInTag(tag));
  }
}

template <class Number>
uint64_t TakeNumber(BitReader& bits, uint32_t width) {
  return Number::kBits > kWordBits ? bits.TakeWide(width) : bits.Take(width);
}

void ApplyCodes(state::NumberPlace place, BitReader& in, std::span<uint8_t* const> rows) {
  const uint32_t width = in.Take(WidthCodeBits(place)) + 1;
  state::WithNumber(place.size, [&in, offset = place.offset, width, rows]<class Number>(Number) {
    BitReader bits = in;
    for (uint8_t* row : rows) Number::Save(row + offset, TakeNumber<Number>(bits, width));
    in = bits;
  });
}

void ApplyWhole(Table& table, std::span<const Id> ids, const Contents::Values& values,
                const Cell* cells) {
  const state::NumberList codes = values.packed ? CodesOf(table) : state::NumberList();
  absl::InlinedVector<std::pair<uint32_t, Cursor>, 32> columns;
  Cursor next(values.columns);
  for (uint32_t column = 0; column < table.columns().size(); ++column) {
    if (values.packed && HasCodes(table.type()->columns[column])) continue;
    if (!columns.empty()) SkipColumn(table.columns()[columns.back().first], ids.size(), next);
    columns.emplace_back(column, next);
  }
  BitReader blocks = values.blocks;
  std::array<uint8_t*, kBlockEntities> block;
  for (size_t first = 0; first < ids.size(); first += kBlockEntities) {
    const auto rows = std::span(block).first(std::min(kBlockEntities, ids.size() - first));
    table.Create(ids.subspan(first, rows.size()),
                 cells != nullptr ? std::span(cells + first, rows.size()) : std::span<const Cell>(),
                 rows.data());
    const size_t next_end = std::min(first + 2 * kBlockEntities, ids.size());
    for (size_t i = first + kBlockEntities; i < next_end; ++i) table.Prefetch(ids[i].slot);
    for (const state::NumberPlace code : codes) ApplyCodes(code, blocks, rows);
    for (auto& [column, cursor] : columns) FillColumn(table, column, rows, cursor);
    table.Index(rows);
    table.Rehash(rows);
  }
}

// How far ahead of their use rows are fetched.
constexpr size_t kRowsAhead = 2 * kBlockEntities;

// Gives each id's memory, or else the scrap row, and then the scrap row for kRowsAhead more.
std::span<uint8_t*> LocateRows(Table& table, std::span<const Id> ids, std::vector<uint8_t*>& rows) {
  rows.resize(std::max(rows.size(), ids.size() + kRowsAhead));
  const Table::RowLocator locator = table.locator();
  uint8_t* const scrap = table.scrap();
  uint8_t** out = rows.data();
  for (const Id id : ids) {
    uint8_t* row = locator.Address(id.slot);
    *out++ = row != nullptr ? row : scrap;
  }
  std::fill_n(out, kRowsAhead, scrap);
  return std::span(rows).first(ids.size());
}

// Touches the rows for which held(place, generation) is true. The others become the scrap row, and
// are counted.
template <class Held>
uint64_t OpenRows(Table& table, std::span<uint8_t*> rows, Held held) {
  uint64_t stale_refs = 0;
  const size_t count = rows.size();
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) {
    if (held(i, state::GenerationOf(rows[i]))) [[likely]]
      continue;
    rows[i] = table.scrap();
    ++stale_refs;
  }
  for (uint8_t* row : table.journaling() ? rows : std::span<uint8_t*>()) {
    if (row != table.scrap()) table.Touch(row);
  }
  return stale_refs;
}

uint64_t ApplyFields(Table& table, std::span<const Id> ids, std::span<const uint16_t> fields,
                     Bytes columns, std::span<uint8_t*> rows) {
  const uint64_t stale_refs = OpenRows(table, rows, [ids](size_t i, uint32_t generation) {
    return generation == ids[i].generation;
  });
  Cursor cursor(columns);
  for (const uint16_t column : fields) ApplyColumn(table, column, rows, cursor);
  table.Rehash(rows);
  return stale_refs;
}

// Gives each number the nearest value that has the next `width` low bits, and calls moved(place of
// the row, distance).
template <class Moved>
void MoveNumbers(state::NumberPlace place, uint32_t width, BitReader& in,
                 std::span<uint8_t* const> rows, Moved moved) {
  state::WithNumber(place.size, [&in, place, width, rows, moved]<class Number>(Number) {
    const auto move_to = [=](size_t i, uint64_t low_bits) {
      uint8_t* const at = rows[i] + place.offset;
      const uint64_t held = Number::Load(at);
      const int64_t move = Number::SignExtend(low_bits - held, width);
      Number::Save(at, held + move);
      moved(i, Number::Distance(move));
    };
    BitReader bits = in;
    size_t i = 0;
    for (; 2 * width <= kWordBits && i + 1 < rows.size(); i += 2) {
      const uint64_t pair = bits.Peek();
      bits.Skip(size_t{2} * width);
      move_to(i, pair);
      move_to(i + 1, pair >> width);
    }
    for (; i < rows.size(); ++i) move_to(i, TakeNumber<Number>(bits, width));
    in = bits;
  });
}

// With `exact`, each entity gets bounds of its own, from how far its numbers move here. Otherwise
// each block keeps those that the frame gives.
uint64_t ApplyLowBits(Table& table, ChangeSet::Group& group, ChangeSet& changes, BitReader blocks,
                      bool exact, std::span<uint8_t*> rows) {
  const state::NumberList numbers = NumbersOf(table, changes.FieldsOf(group));
  const size_t stride = numbers.size();
  group.first_bound = changes.bounds.size();
  group.number_count = stride;
  group.block_bounds = !exact;
  const size_t bounded = exact ? rows.size() : (rows.size() - 1) / kBlockEntities + 1;
  changes.bounds.resize(group.first_bound + bounded * stride);
  MoveBound* bounds = &changes.bounds[group.first_bound];
  for (const uint8_t* row : rows.first(std::min(kRowsAhead, rows.size()))) state::Fetch(row);
  uint64_t stale_refs = 0;
  for (size_t first = 0; first < rows.size(); first += kBlockEntities) {
    const auto block = rows.subspan(first, std::min(kBlockEntities, rows.size() - first));
    stale_refs += OpenRows(
        table, block, [ids = &changes.ids[group.first_id + first]](size_t i, uint32_t generation) {
          ids[i].generation = generation;
          return generation != 0;
        });
    for (size_t number = 0; number < stride; ++number) {
      const state::NumberPlace place = numbers[number];
      const MoveBound code = blocks.Take(WidthCodeBits(place));
      if (code == 0) continue;
      if (exact) {
        MoveNumbers(place, LowBitsFor(code), blocks, block, [=](size_t i, uint64_t distance) {
          bounds[i * stride + number] = place.BoundOn(distance);
        });
      } else {
        MoveNumbers(place, LowBitsFor(code), blocks, block, [](size_t, uint64_t) {});
        bounds[number] = code;
      }
    }
    bounds += (exact ? block.size() : 1) * stride;
    table.Rehash(block, block.data() + kRowsAhead);
  }
  return stale_refs;
}

}  // namespace

uint64_t ApplyFrame(Contents& contents, state::Store& store, ApplyOptions options) {
  for (const state::SlotRange& range : contents.ranges) {
    Table& table = store.table(range.collection);
    for (uint8_t* row = table.From(range.first); row != nullptr && state::SlotOf(row) < range.end;
         row = table.From(state::SlotOf(row) + 1)) {
      Drop(table, row);
    }
  }
  ChangeSet& changes = contents.changes;
  uint64_t stale_refs = 0;
  for (const ChangeSet::Group& group : changes.groups) {
    if (!IsDeparture(group.kind)) continue;
    Table& table = store.table(group.collection);
    for (const Id id : changes.IdsOf(group)) table.Prefetch(id.slot);
    for (const Id id : changes.IdsOf(group)) {
      if (uint8_t* row = table.Find(id)) {
        table.MarkDeparture(row, group.kind == GroupKind::kDestroyed ? Table::Departure::kDestroyed
                                                                     : Table::Departure::kMoved);
        Drop(table, row);
      } else if (table.Row(id.slot) != nullptr) {
        ++stale_refs;
      }
    }
  }
  if (contents.view) {
    store.SetView(*contents.view, contents.entered);
    store.tiers.count = std::max<size_t>(contents.tier_count, 1);
    store.tiers.of_cells.assign(contents.tiers.begin(), contents.tiers.end());
  }
  // Over several commits moves may cancel out, so only those of one can be measured here.
  const bool measures = options.sections && contents.published == store.head.published + 1;
  for (size_t i = 0; i < changes.groups.size(); ++i) {
    ChangeSet::Group& group = changes.groups[i];
    const Contents::Values& values = contents.values[i];
    Table& table = store.table(group.collection);
    const std::span<const Id> ids = changes.IdsOf(group);
    if (group.kind == GroupKind::kWhole) {
      ApplyWhole(table, ids, values,
                 values.first_cell ? &contents.cells[*values.first_cell] : nullptr);
    } else if (group.kind == GroupKind::kFields) {
      const std::span<uint8_t*> rows = LocateRows(table, ids, contents.rows);
      if (!values.packed) {
        stale_refs += ApplyFields(table, ids, changes.FieldsOf(group), values.columns, rows);
      } else if (options.past_gap) {
        stale_refs += std::ranges::count(rows, 0U, state::GenerationOf);
      } else {
        const bool exact = measures && state::CellOf(rows.front()) != 0;
        stale_refs += ApplyLowBits(table, group, changes, values.blocks, exact, rows);
      }
    }
  }
  return stale_refs;
}

}  // namespace mirrorbus::wire
