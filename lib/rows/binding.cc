#include "lib/rows/binding.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "lib/rows/unknown_parts.h"
#include "lib/state/view/tier_plan.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::client {

namespace {

std::optional<uint32_t> AbsenceColumn(const detail::Binding& binding, const schema::Field& field) {
  return state::ColumnWithId(*binding.table->type(), schema::AbsenceColumnId(field.id));
}

}  // namespace

void WriteAbsence(const detail::Binding& binding, uint8_t* row, size_t field, bool absent) {
  const uint8_t byte = absent ? 1 : 0;
  if (row[binding.places[field].absence_offset] == byte) return;
  binding.table->Write(row, *AbsenceColumn(binding, binding.type->fields[field]),
                       state::Bytes(&byte, 1));
}

void WriteStruct(const detail::Binding& binding, uint8_t* row, size_t field,
                 state::MaybeBytes value) {
  const detail::Binding::FieldPlace& place = binding.places[field];
  WriteAbsence(binding, row, field, !value);
  binding.table->Write(row, place.column, value ? value : place.fallback);
}

detail::Binding Bind(const schema::EntityType& type, const state::Store* store) {
  detail::Binding binding{.type = &type};
  if (store != nullptr) {
    binding.table = store->Find(type.name);
    if (binding.table != nullptr) {
      binding.blank = binding.table->blank();
      binding.memory = &binding.table->memory();
      if (std::ranges::equal(type.columns, binding.table->type()->columns, {}, &schema::Field::id,
                             &schema::Field::id)) {
        binding.compared_end = binding.table->hashed_end();
      }
      binding.has_unknown_parts = std::ranges::any_of(type.fields, HoldsTablesOrUnions) &&
                                  binding.table->type()->descriptor != type.descriptor;
    }
    binding.id_salt = store->origin().id_salt + store->IdOffsetOf(type.name);
    binding.allow_private = store->origin().authority;
  }
  for (const schema::Field& field : type.fields) {
    detail::Binding::FieldPlace& place = binding.places.emplace_back();
    if (field.default_value) place.fallback = *field.default_value;
    if (binding.table == nullptr) continue;
    if (const auto column = state::ColumnWithId(*binding.table->type(), field.id)) {
      place.column = *column;
      place.written_bit = detail::WrittenBit(*column);
      place.offset = binding.table->columns()[*column].offset;
    }
    if (const auto absence = AbsenceColumn(binding, field))
      place.absence_offset = binding.table->columns()[*absence].offset;
  }
  return binding;
}

absl::Status CheckSize(const schema::EntityType& type, size_t index, size_t size) {
  const schema::Field& field = type.fields[index];
  if (size > state::kMaxValueBytes) {
    return absl::OutOfRangeError(absl::StrCat(type.name, ".", field.name, " has ", size,
                                              " bytes, over the limit of ", state::kMaxValueBytes));
  }
  if ((field.storage == schema::Storage::kFixed && size != field.size) ||
      (field.storage == schema::Storage::kVector && size % field.size != 0)) {
    return absl::InvalidArgumentError(
        absl::StrCat(type.name, ".", field.name, " cannot have ", size, " bytes"));
  }
  return absl::OkStatus();
}

absl::Status CheckValue(const schema::EntityType& type, size_t field, state::MaybeBytes value) {
  const schema::Field& definition = type.fields[field];
  if (!value) {
    if (definition.storage == schema::Storage::kFixed ? definition.may_be_absent
                                                      : type.key != field)
      return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat(type.name, ".", definition.name, " needs a value"));
  }
  MB_RETURN_IF_ERROR(CheckSize(type, field, value->size()));
  if (definition.storage != schema::Storage::kNested) return absl::OkStatus();
  return schema::CheckNested(type, definition, *value);
}

absl::Status CheckCell(Cell cell, bool allow_private) {
  const bool is_private = state::IsPrivate(cell) && !state::IsTierMark(cell);
  if (cell <= kMaxCell || (allow_private && is_private)) return absl::OkStatus();
  if (is_private)
    return absl::InvalidArgumentError(
        absl::StrCat("cell ", cell, " is private: only an authority can use or assign it"));
  return absl::InvalidArgumentError(
      absl::StrCat("cell ", cell, " is reserved: cells go up to ", kMaxCell,
                   ", and a grid gives this one for a position with a NaN"));
}

absl::StatusOr<state::CellSet> CheckView(std::vector<Cell> cells, bool allow_private) {
  state::CellSet view = state::MakeCellSet(std::move(cells));
  if (view.size() > kMaxViewCells) {
    return absl::OutOfRangeError(
        absl::StrCat("a view has at most ", kMaxViewCells, " cells, not ", view.size()));
  }
  for (const Cell cell : view) MB_RETURN_IF_ERROR(CheckCell(cell, allow_private));
  return view;
}

size_t IndexOfType(const std::vector<schema::TypePtr>& types, state::Bytes descriptor,
                   const char* call) {
  for (size_t i = 0; i < types.size(); ++i) {
    if (HasDescriptor(*types[i], descriptor)) return i;
  }
  std::fprintf(stderr, "mirrorbus: %s<%s> was not among the types given to Publish or Subscribe\n",
               call, schema::ReadDescriptor(descriptor).value()->name.c_str());
  std::abort();
}

CommitInfo InfoOf(const state::Head& head) {
  return {.number = head.published,
          .tick = head.tick,
          .digest = head.digest,
          .time = decltype(CommitInfo::time)(std::chrono::microseconds(head.time))};
}

}  // namespace mirrorbus::client
