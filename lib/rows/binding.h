// Mapping a program's type onto a table, and checking values before they are written to it.
#pragma once

#include "absl/status/statusor.h"
#include "lib/state/store.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::client {

// Fields match by id. With no store, or none of its tables for the type, the collection is empty.
detail::Binding Bind(const schema::EntityType& type, const state::Store* store);

absl::Status CheckSize(const schema::EntityType& type, size_t index, size_t size);
absl::Status CheckValue(const schema::EntityType& type, size_t field, state::MaybeBytes value);
absl::Status CheckCell(Cell cell, bool allow_private);
absl::StatusOr<state::CellSet> CheckView(std::vector<Cell> cells, bool allow_private);

absl::StatusOr<std::vector<schema::TypePtr>> ReadTypes(
    const std::vector<state::Bytes>& descriptors);
// Asking for a type that the handle was not opened with is a bug in the program, and aborts it.
size_t IndexOfType(const std::vector<schema::TypePtr>& types, state::Bytes descriptor);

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
