// The order of keys.
#pragma once

#include <cstdint>
#include <vector>

#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::schema {

// Compares stored values of one type: numbers by value, structs member by member, and strings by
// byte. A value that is too short comes first. It does not refer to the entity type once it is
// made.
class ValueOrder {
 public:
  ValueOrder(const EntityType& entity, const Type& type) {
    if (type.kind != Kind::kString) Add(entity, type, 0);
  }
  bool operator()(Bytes a, Bytes b) const;

 private:
  struct Scalar {
    uint32_t offset = 0;
    Kind kind = Kind::kBool;
  };
  void Add(const EntityType& entity, const Type& type, uint32_t offset);
  static uint64_t Rank(Scalar scalar, Bytes value);

  std::vector<Scalar> scalars_;  // Empty for a string.
};

}  // namespace mirrorbus::schema
