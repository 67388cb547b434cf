#include "lib/values/sort_key.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::values {
namespace {

// Appends bytes that compare as the plain value does.
void AppendSortable(const schema::EntityType& entity, const schema::Type& type,
                    const uint8_t* plain, std::string& out) {
  constexpr uint64_t kSignBit = uint64_t{1} << 63;
  const size_t stride = schema::PlainSize(entity, type);
  for (size_t i = 0; i < std::max<size_t>(type.array_length, 1); ++i, plain += stride) {
    if (type.kind == schema::Kind::kStruct) {
      for (const schema::Field& member : entity.CompositeOf(type).fields)
        AppendSortable(entity, member.type, plain + member.offset, out);
      continue;
    }
    auto bits = static_cast<uint64_t>(schema::LoadInteger(type.kind, plain));
    if (schema::IsFloat(type.kind)) {
      // Adding zero turns -0 into 0.
      bits = std::bit_cast<uint64_t>(schema::LoadFloat(type.kind, plain) + 0.0);
      bits = (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
    } else if (schema::IsSigned(type.kind)) {
      bits ^= kSignBit;
    }
    for (int shift = 56; shift >= 0; shift -= 8) out += static_cast<char>(bits >> shift);
  }
}

std::vector<uint8_t> Unpacked(const schema::EntityType& entity, const schema::Type& type,
                              const uint8_t* stored) {
  std::vector<uint8_t> plain(schema::PlainSize(entity, type));
  schema::Unpack(entity, type, stored, plain.data());
  return plain;
}

std::string SortableKey(const schema::EntityType& entity, const schema::Type& type,
                        schema::Bytes element) {
  const schema::Field& key = *entity.KeyOf(entity.CompositeOf(type));
  std::string sortable;
  if (type.kind == schema::Kind::kStruct) {
    AppendSortable(entity, key.type, &Unpacked(entity, type, element.data())[key.offset], sortable);
    return sortable;
  }
  schema::NestedReader table(element);
  const schema::Bytes value = schema::FindOrDefault(table, key).value_or(schema::Bytes());
  if (key.storage != schema::Storage::kFixed) return {value.begin(), value.end()};
  if (value.size() == key.size) {
    const uint8_t* stored = value.data() + (key.type.optional ? 1 : 0);
    AppendSortable(entity, key.type, Unpacked(entity, key.type, stored).data(), sortable);
  }
  return sortable;
}

}  // namespace

bool HasKey(const schema::EntityType& entity, const schema::Type& type) {
  return (type.kind == schema::Kind::kTable || type.kind == schema::Kind::kStruct) &&
         entity.KeyOf(entity.CompositeOf(type)) != nullptr;
}

void SortByKey(const schema::EntityType& entity, const schema::Type& type,
               std::vector<schema::Bytes>& elements) {
  std::vector<std::pair<std::string, size_t>> order;
  order.reserve(elements.size());
  for (const schema::Bytes element : elements)
    order.emplace_back(SortableKey(entity, type, element), order.size());
  std::ranges::sort(order);
  const std::vector<schema::Bytes> unsorted = elements;
  for (size_t i = 0; i < order.size(); ++i) elements[i] = unsorted[order[i].second];
}

}  // namespace mirrorbus::values
