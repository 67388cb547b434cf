#include "lib/rows/key_order.h"

#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {

KeyLess::KeyLess(const schema::EntityType& type) {
  const schema::Type& key = type.fields[*type.key].type;
  if (key.kind != schema::Kind::kString) order_.emplace(type, key);
}

bool KeyLess::operator()(std::string_view a, std::string_view b) const {
  return order_ ? (*order_)(codec::BytesOf(a), codec::BytesOf(b)) : a < b;
}

KeyOrder OrderKeys(const detail::Rows& rows) {
  KeyOrder order{KeyLess(rows.type())};
  for (detail::RowView row = rows.From(0); row.Exists(); row = rows.From(row.Id().slot + 1))
    order.emplace(codec::TextOf(KeyOf(row)));
  return order;
}

void EraseKey(KeyOrder& order, detail::Bytes key) {
  if (const auto found = order.find(codec::TextOf(key)); found != order.end()) order.erase(found);
}

}  // namespace mirrorbus::client
