// A collection's keys in order, for scans.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "mirrorbus/detail/collection.h"
#include "schemas/descriptor/entity_type.h"
#include "schemas/descriptor/value_order.h"

namespace mirrorbus::client {

// Compares keys in their stored form: numbers by value, structs by member, strings by byte.
class KeyLess {
 public:
  using is_transparent = void;
  explicit KeyLess(const schema::EntityType& type);
  // It has no move, since std::set copies its comparator even when it is moved.
  KeyLess(const KeyLess&) = default;
  KeyLess& operator=(const KeyLess&) = default;
  bool operator()(std::string_view a, std::string_view b) const;

 private:
  std::optional<schema::ValueOrder> order_;  // Unless the key is a string.
};

using KeyOrder = std::set<std::string, KeyLess>;

// The row's type must have a key.
inline detail::Bytes KeyOf(const detail::RowView& row) {
  return row.Stored(*row.Type().key).value_or(detail::Bytes());
}

KeyOrder OrderKeys(const detail::Rows& rows);
void EraseKey(KeyOrder& order, detail::Bytes key);

}  // namespace mirrorbus::client
