// Damaging a mirror's memory, to see it repaired.
#pragma once

#include <cstddef>
#include <cstdint>

#include "mirrorbus/detail/row.h"

namespace mirrorbus {

// Where a mirror keeps a fixed field of a row.
inline uint8_t* MemoryOf(const detail::RowView& row, size_t fixed_field) {
  return const_cast<uint8_t*>(row.Fixed(fixed_field));
}

}  // namespace mirrorbus
