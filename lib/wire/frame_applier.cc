// Applies checked frames: the one way in which a broker's or a mirror's store changes.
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
  if (row == nullptr || size > table.Read(row, column).value_or(Bytes()).size() + carried) return;
  table.Resize(row, column, size);
  runs.Runs(size,
            [&](size_t offset, Bytes bytes) { table.WriteRange(row, column, offset, bytes); });
}

// Values for null rows are skipped.
void ApplyColumn(Table& table, uint32_t column, std::span<uint8_t* const> rows, Cursor& cursor) {
  const Table::Column& place = table.columns()[column];
  if (place.fixed()) {
    const uint8_t* in = cursor.Take(place.size * rows.size()).data();
    WithSize(place.size, [in, rows, offset = place.offset](auto size) mutable {
      for (uint8_t* row : rows) {
        if (row != nullptr) std::memcpy(row + offset, in, size);
        in += size;
      }
    });
    return;
  }
  for (uint8_t* row : rows) {
    const uint32_t tag = cursor.Varint();
    if (IsPatch(tag)) {
      ApplyPatch(table, row, column, SizeInTag(tag), cursor);
      continue;
    }
    const state::MaybeBytes value = tag == 0 ? state::MaybeBytes() : cursor.Take(SizeInTag(tag));
    if (row != nullptr) table.Write(row, column, value);
  }
}

void ApplyWhole(Table& table, std::span<const Id> ids, const Contents::Values& values,
                std::span<uint8_t*> rows) {
  for (size_t i = 0; i < ids.size(); ++i) {
    rows[i] = table.Create(ids[i], values.cells.empty() ? 0 : values.cells[i]);
  }
  Cursor cursor(values.columns);
  for (uint32_t column = 0; column < table.columns().size(); ++column) {
    ApplyColumn(table, column, rows, cursor);
  }
  for (const uint8_t* row : rows) table.Index(row);
  table.Rehash(rows);
}

uint64_t ApplyFields(Table& table, std::span<const Id> ids, std::span<const uint16_t> fields,
                     Bytes columns, std::span<uint8_t*> rows) {
  // Fixed columns can be entered anywhere, so rows go in batches, each fetched during the one
  // before.
  const bool fixed = std::all_of(fields.begin(), fields.end(), [&table](uint16_t column) {
    return table.columns()[column].fixed();
  });
  const size_t step = fixed ? Table::kRehashBatch : ids.size();
  uint64_t stale_refs = 0;
  size_t located = 0;
  for (size_t first = 0; first < ids.size(); first += step) {
    const std::span<uint8_t*> batch = rows.subspan(first, std::min(step, ids.size() - first));
    for (const size_t end = std::min(first + 2 * step, ids.size()); located < end; ++located)
      rows[located] = table.Prefetch(ids[located].slot);
    for (size_t i = 0; i < batch.size(); ++i) {
      if (batch[i] != nullptr && state::GenerationOf(batch[i]) == ids[first + i].generation) {
        table.Touch(batch[i]);
      } else {
        batch[i] = nullptr;
        ++stale_refs;
      }
    }
    Cursor cursor(columns);
    for (const uint16_t column : fields) {
      const size_t size = fixed ? table.columns()[column].size : 0;
      cursor.Take(size * first);
      ApplyColumn(table, column, batch, cursor);
      cursor.Take(size * (ids.size() - first - batch.size()));
    }
    table.Rehash(batch);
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
    for (const Id id : changes.IdsOf(group)) {
      if (uint8_t* row = table.Find(id)) {
        if (group.kind == GroupKind::kDestroyed) table.MarkDestroyed(row);
        Drop(table, row);
      } else if (table.Row(id.slot) != nullptr) {
        ++stale_refs;
      }
    }
  }
  if (contents.view) ApplyView(*contents.view, contents.entered, store);
  const auto scratch = std::make_unique_for_overwrite<uint8_t*[]>(changes.ids.size());
  for (size_t i = 0; i < changes.groups.size(); ++i) {
    const ChangeSet::Group& group = changes.groups[i];
    Table& table = store.table(group.collection);
    const std::span rows(scratch.get(), group.id_count);
    if (group.kind == GroupKind::kWhole) {
      ApplyWhole(table, changes.IdsOf(group), contents.values[i], rows);
    } else if (group.kind == GroupKind::kFields) {
      stale_refs += ApplyFields(table, changes.IdsOf(group), changes.FieldsOf(group),
                                contents.values[i].columns, rows);
    }
  }
  return stale_refs;
}

}  // namespace mirrorbus::wire
