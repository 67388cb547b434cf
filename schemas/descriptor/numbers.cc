#include "schemas/descriptor/numbers.h"

#include <algorithm>

#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::schema {
namespace {

// Each byte of a struct's padding is a number too.
void AppendPlainSizes(const EntityType& entity, const Type& type, std::vector<uint8_t>& sizes) {
  if (type.kind != Kind::kStruct) return sizes.push_back(ScalarSize(type.kind));
  const Composite& composite = entity.CompositeOf(type);
  uint32_t end = 0;
  for (const Field& member : composite.fields) {
    sizes.insert(sizes.end(), member.offset - end, 1);
    const uint32_t count = std::max<uint32_t>(member.type.array_length, 1);
    for (uint32_t i = 0; i < count; ++i) AppendPlainSizes(entity, member.type, sizes);
    end = member.offset + count * PlainSize(entity, member.type);
  }
  sizes.insert(sizes.end(), composite.size - end, 1);
}

}  // namespace

std::vector<uint8_t> NumberSizes(const EntityType& entity, const Field& column) {
  if (column.storage != Storage::kFixed || column.size > kMaxColumnNumbers * sizeof(uint64_t))
    return {};
  std::vector<uint8_t> sizes(column.type.optional || column.type.is_quaternion() ? 1 : 0, 1);
  if (const std::optional<Quantiser>& quantiser = column.type.quantiser) {
    sizes.insert(sizes.end(), (column.size - sizes.size()) / quantiser->size(), quantiser->size());
  } else {
    AppendPlainSizes(entity, column.type, sizes);
  }
  if (sizes.size() > kMaxColumnNumbers) sizes.clear();
  return sizes;
}

}  // namespace mirrorbus::schema
