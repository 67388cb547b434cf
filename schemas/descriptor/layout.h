// The rules that a descriptor must keep, and what follows from it.
#pragma once

#include "absl/status/status.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::schema {

inline constexpr size_t kMaxDefinitions = 4096;  // Of composites, and of enums.

// Structs and optional scalars of a table, whose defaults no descriptor spells out.
inline bool HasImpliedDefault(const Type& type) {
  return type.optional || (type.kind == Kind::kStruct && !type.vector);
}

// Checks a type as copied from untrusted bytes, and fills in the rest of it.
absl::Status CheckAndLayOut(EntityType& entity);

}  // namespace mirrorbus::schema
