// The order in which FlatBuffers' LookupByKey expects the elements of a vector.
#pragma once

#include <vector>

#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::values {

// Whether it is a table or a struct with a (key).
bool HasKey(const schema::EntityType& entity, const schema::Type& type);

// Sorts the stored forms of such a type: strings by byte, numbers by value, structs and arrays
// member by member. Elements with the same key keep their order. Tables may be damaged.
void SortByKey(const schema::EntityType& entity, const schema::Type& type,
               std::vector<schema::Bytes>& elements);

}  // namespace mirrorbus::values
