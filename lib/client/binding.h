// Mapping a program's type onto a table.
#pragma once

#include "absl/status/statusor.h"
#include "lib/state/store.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::client {

// Fields match by id. With no store, or none of its tables for the type, the collection is empty.
detail::Binding Bind(const schema::EntityType& type, const state::Store* store);

absl::Status CheckValue(const schema::EntityType& type, size_t field, state::MaybeBytes value);
absl::Status CheckCell(Cell cell, bool allow_private);
absl::StatusOr<state::CellSet> CheckView(std::vector<Cell> cells, bool allow_private);

absl::StatusOr<std::vector<schema::TypePtr>> ReadTypes(
    const std::vector<state::Bytes>& descriptors);
// Asking for a type that the handle was not opened with is a bug in the program, and aborts it.
size_t IndexOfType(const std::vector<schema::TypePtr>& types, state::Bytes descriptor);

CommitInfo InfoOf(const state::Head& head);

}  // namespace mirrorbus::client
