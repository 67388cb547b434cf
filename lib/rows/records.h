// Reading and checking a whole entity before it is written to a table.
#pragma once

#include "lib/rows/binding.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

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

}  // namespace mirrorbus::client
