// A collection's keys in order, for scans.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "mirrorbus/detail/codec.h"
#include "mirrorbus/detail/collection.h"
#include "schemas/descriptor/entity_type.h"
#include "schemas/descriptor/value_order.h"

namespace mirrorbus::client {

// Compares keys in their stored form.
class KeyLess {
 public:
  using is_transparent = void;
  explicit KeyLess(const schema::EntityType& type) : order_(type, type.fields[*type.key].type) {}

  // It has no move, since std::set copies its comparator even when it is moved.
  KeyLess(const KeyLess&) = default;
  KeyLess& operator=(const KeyLess&) = default;
  bool operator()(std::string_view a, std::string_view b) const {
    return order_(codec::BytesOf(a), codec::BytesOf(b));
  }

 private:
  schema::ValueOrder order_;
};

using KeyOrder = std::set<std::string, KeyLess>;

// The row's type must have a key.
inline detail::Bytes KeyOf(const detail::RowView& row) {
  return row.Stored(*row.Type().key).value_or(detail::Bytes());
}

inline KeyOrder OrderKeys(const detail::Rows& rows) {
  KeyOrder order{KeyLess(rows.type())};
  for (detail::RowView row = rows.From(0); row.Exists(); row = rows.From(row.Id().slot + 1))
    order.emplace(codec::TextOf(KeyOf(row)));
  return order;
}

inline void EraseKey(KeyOrder& order, detail::Bytes key) {
  if (const auto found = order.find(codec::TextOf(key)); found != order.end()) order.erase(found);
}

}  // namespace mirrorbus::client
