// Converts between stored forms and ordinary FlatBuffers of the user's tables.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::values {

// `table` is an index into entity.composites: 0 for the entity, or a Field::nested_root.

// Checks an untrusted FlatBuffer, at any alignment, and gives its root in the nested encoding.
absl::StatusOr<std::vector<uint8_t>> FlatBufferToNested(const schema::EntityType& entity,
                                                        int32_t table, schema::Bytes buffer);
// Vectors of tables or structs that have a key are sorted by it, as LookupByKey needs.
// A required field that the value lacks is written empty, so that the result always verifies.
absl::StatusOr<std::vector<uint8_t>> NestedToFlatBuffer(const schema::EntityType& entity,
                                                        int32_t table, schema::Bytes nested);

}  // namespace mirrorbus::values
