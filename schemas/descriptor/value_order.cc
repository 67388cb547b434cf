#include "schemas/descriptor/value_order.h"

#include <algorithm>
#include <cstring>

#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::schema {

void ValueOrder::Add(const EntityType& entity, const Type& type, uint32_t offset) {
  for (uint32_t i = 0; i < std::max<uint32_t>(type.array_length, 1); ++i) {
    const uint32_t at = offset + i * PlainSize(entity, type);
    if (type.kind != Kind::kStruct) {
      scalars_.push_back({at, type.kind});
      continue;
    }
    for (const Field& member : entity.CompositeOf(type).fields)
      Add(entity, member.type, at + member.offset);
  }
}

uint64_t ValueOrder::Rank(Scalar scalar, Bytes value) {
  const size_t size = ScalarSize(scalar.kind);
  if (value.size() < scalar.offset + size) return 0;
  uint64_t bits = 0;
  std::memcpy(&bits, &value[scalar.offset], size);
  bits <<= 64 - 8 * size;
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (IsFloat(scalar.kind)) return (bits & kSign) != 0 ? ~bits : bits | kSign;
  return IsSigned(scalar.kind) ? bits ^ kSign : bits;
}

bool ValueOrder::operator()(Bytes a, Bytes b) const {
  if (scalars_.empty()) return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  for (const Scalar scalar : scalars_) {
    const uint64_t first = Rank(scalar, a);
    const uint64_t second = Rank(scalar, b);
    if (first != second) return first < second;
  }
  return false;
}

}  // namespace mirrorbus::schema
