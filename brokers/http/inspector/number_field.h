// The numbers in an entity that can be compared and plotted, such as `hp` and `pos.x`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mirrorbus/detail/row.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::http {

// Valid as long as its entity type.
struct NumberField {
  // A long double holds any 64-bit integer exactly.
  std::optional<long double> Read(const detail::RowView& row) const;

  std::string name;
  size_t index = 0;                        // Of the entity's field that holds it.
  std::vector<const schema::Field*> path;  // From that field, through nested tables.
  uint32_t offset = 0;                     // In the plain form of the last of those.
  schema::Kind kind = schema::Kind::kDouble;
};

// Scalars other than bools and enums, in structs and tables too. At most the first 256.
std::vector<NumberField> NumberFieldsOf(const schema::EntityType& type);

}  // namespace mirrorbus::http
