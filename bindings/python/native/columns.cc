#include "bindings/python/native/columns.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "lib/rows/binding.h"
#include "lib/state/ids.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::python {
namespace {

// Python sees an id as EntityId::bits, which is also how an EntityId lies in memory.
std::span<const EntityId> IdsIn(const Buffer& array) {
  const std::span<const uint8_t> bytes = array.bytes();
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(EntityId) != 0)
    throw nb::value_error("the array of ids is not aligned");
  return {reinterpret_cast<const EntityId*>(bytes.data()), bytes.size() / sizeof(EntityId)};
}

[[noreturn]] void Missing(const schema::EntityType& type, EntityId id) {
  Raise("NotFoundError", Text(absl::StrCat("no ", type.name, " has the id ", id.bits())));
}

struct ArrayColumn {
  uint32_t field;
  uint32_t plain_size;
  bool verbatim;
  const schema::Field* definition;
};

std::vector<ArrayColumn> ColumnsOf(const schema::EntityType& type,
                                   const std::vector<size_t>& fields) {
  std::vector<ArrayColumn> columns;
  columns.reserve(fields.size());
  for (const size_t index : fields) {
    const schema::Field& field = type.fields[index];
    const uint32_t size = schema::PlainSize(type, field.type);
    const bool floats = field.type.kind == schema::Kind::kStruct && !field.type.quantiser &&
                        type.CompositeOf(field.type).floats * sizeof(float) == size;
    columns.push_back(
        {static_cast<uint32_t>(index), size, floats || schema::IsVerbatim(field.type), &field});
  }
  return columns;
}

// Every id's row in a publisher's table.
std::vector<uint8_t*> RowsOf(const detail::RowWriter& writer, std::span<const EntityId> ids) {
  constexpr size_t kAhead = 12;
  std::vector<uint8_t*> rows(ids.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size()) writer.Prefetch(ids[i + kAhead]);
    rows[i] = writer.Row(ids[i]);
    if (rows[i] == nullptr) Missing(writer.type(), ids[i]);
  }
  return rows;
}

// For verbatim columns, whose places are the same in every row of a publisher.
void Gather(const detail::RowWriter& writer, std::span<const EntityId> ids,
            const std::vector<ArrayColumn>& columns, size_t width, uint8_t* out) {
  constexpr size_t kBatch = 128;
  const std::vector<uint8_t*> rows = RowsOf(writer, ids);
  for (size_t first = 0; first < rows.size(); first += kBatch) {
    const auto batch = std::span(rows).subspan(first, std::min(kBatch, rows.size() - first));
    uint8_t* start = out + first * width;
    for (const ArrayColumn& column : columns) {
      const ptrdiff_t offset = writer.binding().places[column.field].offset;
      state::WithSize(column.plain_size, [batch, offset, width, start](auto size) {
        for (size_t i = 0; i < batch.size(); ++i)
          std::memcpy(start + i * width, batch[i] + offset, size);
      });
      start += column.plain_size;
    }
  }
}

// Refuses a number that a quantiser does not accept, in rows of plain values.
void CheckRanges(const schema::EntityType& type, const std::vector<ArrayColumn>& columns,
                 size_t width, std::span<const uint8_t> rows) {
  size_t offset = 0;
  for (const ArrayColumn& column : columns) {
    const schema::Field& field = *column.definition;
    const auto& quantiser = field.type.quantiser;
    for (size_t at = offset; quantiser && at < rows.size(); at += width) {
      if (field.type.kind != schema::Kind::kFloat ||
          !quantiser->Accepts(detail::Load<float>(&rows[at])))
        Check(schema::CheckRange(type, type.composites[0], field, &rows[at]));
    }
    offset += column.plain_size;
  }
}

// The usual write, of a few floats or integers, as a chain of setters.
template <size_t kFields>
void StoreWords(const detail::RowWriter& writer, std::span<const EntityId> ids,
                const std::vector<size_t>& chosen, const uint8_t* in) {
  std::array<size_t, kFields> fields;
  std::copy_n(chosen.begin(), kFields, fields.begin());
  writer.EditEach(ids, [fields, in](size_t i, detail::RowEditor editor) {
#pragma GCC unroll 4
    for (size_t f = 0; f < kFields; ++f)
      editor.StoreFixed<4>(fields[f], in + 4 * (kFields * i + f));
  });
}

}  // namespace

size_t RowWidth(const schema::EntityType& type, const std::vector<size_t>& fields, size_t entities,
                size_t bytes) {
  size_t width = 0;
  for (const size_t index : fields) {
    const schema::Field& field = type.fields.at(index);
    if (field.storage != schema::Storage::kFixed || field.type.optional)
      throw nb::type_error("the field has no plain form");
    width += schema::PlainSize(type, field.type);
  }
  if (width * entities != bytes) throw nb::value_error("the array does not fit the fields");
  return width;
}

void RemoveEach(detail::RowWriter& writer, const Buffer& ids) {
  const std::span<const EntityId> wanted = IdsIn(ids);
  RowsOf(writer, wanted);  // So that an unknown id changes nothing.
  for (const EntityId id : wanted) writer.Remove(id);
}

void RemoveOthers(detail::RowWriter& writer, const Buffer& ids) {
  Check(writer.CheckWritable());
  detail::SlotSet kept;
  for (const uint8_t* row : RowsOf(writer, IdsIn(ids))) kept.Add(state::SlotOf(row));
  writer.RemoveAllBut(kept);
}

void MoveEach(const detail::RowWriter& writer, const Buffer& ids, const Buffer& cells) {
  const std::vector<uint8_t*> rows = RowsOf(writer, IdsIn(ids));
  const std::span<const uint8_t> bytes = cells.bytes();
  if (bytes.size() != rows.size() * sizeof(Cell)) throw nb::value_error("each id needs a cell");
  const auto cell_at = [bytes](size_t i) { return detail::Load<Cell>(&bytes[i * sizeof(Cell)]); };
  for (size_t i = 0; i < rows.size(); ++i)
    Check(client::CheckCell(cell_at(i), writer.binding().allow_private));
  for (size_t i = 0; i < rows.size(); ++i) {
    if (cell_at(i) != state::CellOf(rows[i])) writer.Move(rows[i], cell_at(i));
  }
}

std::vector<EntityId> IdsOfKeys(const detail::RowWriter& writer, const Buffer& keys) {
  const schema::Field& key = writer.type().fields[writer.type().key.value()];
  if (!schema::IsScalar(key.type.kind)) throw nb::type_error("the key is not a number");
  const std::span<const uint8_t> bytes = keys.bytes();
  std::vector<EntityId> ids(bytes.size() / key.size);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (const auto row = writer.EditKey(bytes.subspan(i * key.size, key.size))) ids[i] = row.Id();
  }
  return ids;
}

void ReadColumns(const schema::EntityType& type, const detail::Rows* rows,
                 const detail::RowWriter* writer, const Buffer& ids,
                 const std::vector<size_t>& fields, const Buffer& values) {
  const std::span<const EntityId> wanted = IdsIn(ids);
  const size_t width = RowWidth(type, fields, wanted.size(), values.bytes().size());
  const std::vector<ArrayColumn> columns = ColumnsOf(type, fields);
  uint8_t* out = values.bytes().data();
  if (writer != nullptr && std::ranges::all_of(columns, &ArrayColumn::verbatim))
    return Gather(*writer, wanted, columns, width, out);
  for (const EntityId id : wanted) {
    const detail::RowView row = rows != nullptr ? rows->Find(id) : detail::RowView();
    if (!row.Exists()) Missing(type, id);
    for (const ArrayColumn& column : columns) {
      const uint8_t* stored = row.Fixed(column.field);
      if (!column.verbatim) {
        schema::Unpack(type, column.definition->type, stored, out);
      } else if (column.plain_size == 4) {
        std::memcpy(out, stored, 4);
      } else {
        std::memcpy(out, stored, column.plain_size);
      }
      out += column.plain_size;
    }
  }
}

void WriteColumns(const detail::RowWriter& writer, const Buffer& ids,
                  const std::vector<size_t>& fields, const Buffer& values) {
  const schema::EntityType& type = writer.type();
  const std::span<const EntityId> wanted = IdsIn(ids);
  const size_t width = RowWidth(type, fields, wanted.size(), values.bytes().size());
  std::vector<uint8_t> packed(width);
  if (type.key && std::ranges::find(fields, *type.key) != fields.end())
    Check(absl::InvalidArgumentError(absl::StrCat("the key of a ", type.name, " cannot change")));
  const std::vector<ArrayColumn> columns = ColumnsOf(type, fields);
  CheckRanges(type, columns, width, values.bytes());
  RowsOf(writer, wanted);  // So that an unknown id changes nothing.
  const uint8_t* in = values.bytes().data();
  if (std::ranges::all_of(columns, [](const ArrayColumn& c) {
        return c.verbatim && c.plain_size == 4 && c.definition->type.kind != schema::Kind::kStruct;
      })) {
    if (fields.size() == 1) return StoreWords<1>(writer, wanted, fields, in);
    if (fields.size() == 2) return StoreWords<2>(writer, wanted, fields, in);
    if (fields.size() == 3) return StoreWords<3>(writer, wanted, fields, in);
    if (fields.size() == 4) return StoreWords<4>(writer, wanted, fields, in);
  }
  writer.EditEach(wanted, [&](size_t, detail::RowEditor editor) {
    for (const ArrayColumn& column : columns) {
      const uint8_t* stored = std::exchange(in, in + column.plain_size);
      if (!column.verbatim) {
        packed.resize(column.definition->size);
        schema::Pack(type, column.definition->type, stored, packed.data());
        stored = packed.data();
      }
      switch (column.definition->size) {
        case 1:
          editor.StoreFixed<1>(column.field, stored);
          break;
        case 2:
          editor.StoreFixed<2>(column.field, stored);
          break;
        case 4:
          editor.StoreFixed<4>(column.field, stored);
          break;
        case 8:
          editor.StoreFixed<8>(column.field, stored);
          break;
        case 12:
          editor.StoreFixed<12>(column.field, stored);
          break;
        default:
          detail::RowEditor(editor).Store(column.field,
                                          detail::Bytes(stored, column.definition->size));
      }
      editor.MarkPresent(column.field);
    }
  });
}

}  // namespace mirrorbus::python
