#include "lib/client/writes/key_order.h"

#include <algorithm>

#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {

KeyLess::KeyLess(const schema::EntityType& type) {
  const schema::Type& key = type.fields[*type.key].type;
  kind_ = key.quantiser ? schema::Kind::kUint32 : key.kind;  // Codes rise with their values.
}

uint64_t KeyLess::Rank(std::string_view key) const {
  if (key.empty()) return 0;
  uint64_t bits = 0;
  const size_t size = std::min(key.size(), sizeof bits);
  std::memcpy(&bits, key.data(), size);
  bits <<= 64 - 8 * size;
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (schema::IsFloat(kind_)) return (bits & kSign) != 0 ? ~bits : bits | kSign;
  return schema::IsSigned(kind_) ? bits ^ kSign : bits;
}

bool KeyLess::operator()(std::string_view a, std::string_view b) const {
  return kind_ == schema::Kind::kString ? a < b : Rank(a) < Rank(b);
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
