// How a column of fixed size divides into the unsigned numbers that frames send as bits.
#pragma once

#include <cstdint>
#include <vector>

#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::schema {

inline constexpr size_t kMaxColumnNumbers = 64;

// The bytes of each number, in order: 1, 2, 3, 4 or 8. Together they are all of the stored form.
// Empty for a column of variable size, or one with more than kMaxColumnNumbers.
std::vector<uint8_t> NumberSizes(const EntityType& entity, const Field& column);

// Whether a frame sends the column's numbers as bits even for a whole entity.
inline bool HasCodes(const Field& column) {
  return column.type.quantiser && !column.number_sizes.empty();
}

}  // namespace mirrorbus::schema
