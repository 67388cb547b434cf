// Mapping a program's type onto a table, and checking values before they are written to it.
#pragma once

#include "absl/status/statusor.h"
#include "lib/state/store.h"
#include "mirrorbus/detail/row.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

// Fields match by id. With no store, or none of its tables for the type, the collection is empty.
detail::Binding Bind(const schema::EntityType& type, const state::Store* store);

absl::Status CheckSize(const schema::EntityType& type, size_t index, size_t size);
absl::Status CheckValue(const schema::EntityType& type, size_t field, state::MaybeBytes value);
absl::Status CheckCell(Cell cell, bool allow_private);
absl::StatusOr<state::CellSet> CheckView(std::vector<Cell> cells, bool allow_private);

inline state::MaybeBytes ValueOf(const detail::Record& record, const schema::EntityType& type,
                                 size_t field) {
  if (record.IsSet(field)) return record.Get(field);
  const auto& fallback = type.fields[field].default_value;
  return fallback ? state::MaybeBytes(*fallback) : std::nullopt;
}

inline absl::Status CheckRecord(const detail::Record& record, const schema::EntityType& type,
                                std::optional<Cell> cell, bool allow_private) {
  for (size_t field = 0; field < type.fields.size(); ++field) {
    const state::MaybeBytes value = ValueOf(record, type, field);
    const schema::Field& definition = type.fields[field];
    // A fixed field of the right size needs no further check.
    if (definition.storage == schema::Storage::kFixed && value && value->size() == definition.size)
      continue;
    MB_RETURN_IF_ERROR(CheckValue(type, field, value));
  }
  return CheckCell(cell.value_or(0), allow_private);
}

inline bool HasDescriptor(const schema::EntityType& type, state::Bytes descriptor) {
  return state::SameBytes(state::Bytes(type.descriptor), descriptor);
}
// Asking for a type that the handle was not opened with is a bug in the program, and aborts it.
size_t IndexOfType(const std::vector<schema::TypePtr>& types, state::Bytes descriptor,
                   const char* call = "Collection");

CommitInfo InfoOf(const state::Head& head);

// These two are for a struct that may be absent: a field with an `absence_offset`.
void WriteAbsence(const detail::Binding& binding, uint8_t* row, size_t field, bool absent);
void WriteStruct(const detail::Binding& binding, uint8_t* row, size_t field,
                 state::MaybeBytes value);
// The value must have passed CheckValue.
inline void WriteField(const detail::Binding& binding, uint8_t* row, size_t field,
                       state::MaybeBytes value) {
  const detail::Binding::FieldPlace& place = binding.places[field];
  if (place.absence_offset != 0) return WriteStruct(binding, row, field, value);
  binding.table->Write(row, place.column, value);
}

}  // namespace mirrorbus::client
