// Carries the parts of a stored value that its writer's schema lacks over to the value that
// replaces it. docs/guide/schemas.md has the rules.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/rows/sender_schema.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::client {

// Whether a field's value can have parts that one version of a schema knows and another does not.
inline bool HoldsTablesOrUnions(const schema::Field& field) {
  return field.type.kind == schema::Kind::kTable || field.type.kind == schema::Kind::kUnion;
}

// The writer knows what `old.Type()` has, less what `sender` lacks, if that is not null. These fail
// with FailedPrecondition where a part would be lost, or has no clear place.

// What to store in one field, in place of `written`.
absl::StatusOr<std::optional<std::vector<uint8_t>>> KeepUnknownParts(const detail::RowView& old,
                                                                     size_t field,
                                                                     detail::MaybeBytes written,
                                                                     const SenderSchema* sender);
// What to store in place of a whole entity.
absl::StatusOr<detail::Record> KeepUnknownParts(const detail::RowView& old,
                                                const detail::Record& written,
                                                const SenderSchema* sender);

}  // namespace mirrorbus::client
