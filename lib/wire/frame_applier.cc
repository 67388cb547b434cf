// Applies checked frames: the one way in which a broker's or a mirror's store changes.
#include <array>

#include "absl/container/inlined_vector.h"
#include "lib/wire/columns.h"
#include "lib/wire/frame.h"

namespace mirrorbus::wire {
namespace {

using state::ChangeSet;
using state::GroupKind;
using state::Id;
using state::Table;

void Drop(Table& table, uint8_t* row) {
  table.Erase(row);
  table.Rehash(row);
}

// Unloads the cells that left the view, and empties those that arrive whole.
void ApplyView(std::span<const Cell> view, std::span<const Cell> entered, state::Store& store) {
  store.view.emplace(view.begin(), view.end());
  for (uint32_t collection = 0; collection < store.collections(); ++collection) {
    Table& table = store.table(collection);
    for (uint8_t* row = table.From(0); row != nullptr; row = table.From(state::SlotOf(row) + 1)) {
      if (!state::Covers(view, state::CellOf(row)) || state::Covers(entered, state::CellOf(row)))
        Drop(table, row);
    }
  }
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

// A whole entity has no patches.
void SkipColumn(const Table::Column& place, size_t count, Cursor& cursor) {
  if (place.fixed()) cursor.Take(place.size * count);
  for (size_t i = 0; !place.fixed() && i < count; ++i) {
    if (const uint32_t tag = cursor.Varint()) cursor.Take(SizeInTag(tag));
  }
}

// In batches, so that each row is filled, indexed and hashed while it is in the nearest cache.
void ApplyWhole(Table& table, std::span<const Id> ids, const Contents::Values& values) {
  constexpr size_t kBatch = Table::kRehashBatch;
  absl::InlinedVector<Cursor, 32> cursors(1, Cursor(values.columns));
  for (size_t column = 1; column < table.columns().size(); ++column) {
    cursors.push_back(Cursor(cursors.back()));
    SkipColumn(table.columns()[column - 1], ids.size(), cursors.back());
  }
  std::array<uint8_t*, kBatch> batch;
  for (size_t first = 0; first < ids.size(); first += kBatch) {
    const auto rows = std::span(batch).first(std::min(kBatch, ids.size() - first));
    for (size_t i = first; i < first + rows.size(); ++i) {
      if (i + kBatch < ids.size()) table.Prefetch(ids[i + kBatch].slot);
      rows[i - first] = table.Create(ids[i], values.cells.empty() ? 0 : values.cells[i]);
    }
    for (uint32_t column = 0; column < table.columns().size(); ++column)
      ApplyColumn(table, column, rows, cursors[column]);
    table.Index(rows);
    table.Rehash(rows);
  }
}

// Touches the rows. Those that hold another entity become the scrap row, and are counted.
uint64_t OpenRows(Table& table, const Id* ids, std::span<uint8_t*> rows) {
  uint64_t stale_refs = 0;
#pragma GCC unroll 4
  for (uint8_t*& row : rows) {
    if (state::GenerationOf(row) == (ids++)->generation) [[likely]]
      continue;
    row = table.scrap();
    ++stale_refs;
  }
  for (uint8_t* row : table.journaling() ? rows : std::span<uint8_t*>()) {
    if (row != table.scrap()) table.Touch(row);
  }
  return stale_refs;
}

// `rows` has room for a batch more than `ids`.
uint64_t ApplyFields(Table& table, std::span<const Id> ids, std::span<const uint16_t> fields,
                     Bytes columns, uint8_t** rows) {
  constexpr size_t kBatch = Table::kRehashBatch;
  const Table::RowLocator locator = table.locator();
  uint8_t* const scrap = table.scrap();
  for (size_t i = 0; i < ids.size(); ++i) {
    uint8_t* row = locator.Address(ids[i].slot);
    rows[i] = row != nullptr ? row : scrap;
  }
  if (std::any_of(fields.begin(), fields.end(),
                  [&table](uint16_t column) { return !table.columns()[column].fixed(); })) {
    const std::span all(rows, ids.size());
    const uint64_t stale_refs = OpenRows(table, ids.data(), all);
    Cursor cursor(columns);
    for (const uint16_t column : fields) ApplyColumn(table, column, all, cursor);
    table.Rehash(all);
    return stale_refs;
  }
  // Fixed columns can be entered anywhere, so rows go in batches, each fetched while the one before
  // is hashed.
  std::fill_n(rows + ids.size(), kBatch, scrap);
  for (size_t i = 0; i < std::min(kBatch, ids.size()); ++i) state::Fetch(rows[i]);
  uint64_t stale_refs = 0;
  for (size_t first = 0; first < ids.size(); first += kBatch) {
    const std::span batch(rows + first, std::min(kBatch, ids.size() - first));
    stale_refs += OpenRows(table, &ids[first], batch);
    const uint8_t* in = columns.data();
    for (const uint16_t column : fields) {
      const Table::Column& place = table.columns()[column];
      CopyColumn(place, in + place.size * first, batch);
      // Another core has just received these bytes.
      const size_t ahead = std::min(first + 3 * kBatch, ids.size());
      const size_t end = place.size * std::min(ahead + kBatch, ids.size());
      for (size_t at = place.size * ahead; at < end; at += 64) __builtin_prefetch(in + at);
      in += place.size * ids.size();
    }
    table.Rehash(batch, rows + first + kBatch);
  }
  return stale_refs;
}

}  // namespace

uint64_t ApplyFrame(const Contents& contents, state::Store& store) {
  for (const state::SlotRange& range : contents.ranges) {
    Table& table = store.table(range.collection);
    for (uint8_t* row = table.From(range.first); row != nullptr && state::SlotOf(row) < range.end;
         row = table.From(state::SlotOf(row) + 1)) {
      Drop(table, row);
    }
  }
  const ChangeSet& changes = contents.changes;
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
  if (contents.view) ApplyView(*contents.view, contents.entered, store);
  for (size_t i = 0; i < changes.groups.size(); ++i) {
    const ChangeSet::Group& group = changes.groups[i];
    Table& table = store.table(group.collection);
    if (group.kind == GroupKind::kWhole) {
      ApplyWhole(table, changes.IdsOf(group), contents.values[i]);
    } else if (group.kind == GroupKind::kFields) {
      contents.rows.resize(std::max(contents.rows.size(), group.id_count + Table::kRehashBatch));
      stale_refs += ApplyFields(table, changes.IdsOf(group), changes.FieldsOf(group),
                                contents.values[i].columns, contents.rows.data());
    }
  }
  return stale_refs;
}

}  // namespace mirrorbus::wire
