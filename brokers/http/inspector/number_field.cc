#include "brokers/http/inspector/number_field.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::http {
namespace {

constexpr size_t kMaxNumberFields = 256;
// Tables can refer to themselves, and a small type can branch into very many paths.
constexpr size_t kMaxTableDepth = 4;
constexpr size_t kMaxVisits = 8192;

class NumberSearch {
 public:
  explicit NumberSearch(const schema::EntityType& entity) : entity_(entity) {}

  void InTable(const schema::Composite& table, const NumberField& outer) {
    for (size_t i = 0; i < table.fields.size() && WithinLimits(); ++i) {
      const schema::Field& field = table.fields[i];
      if (field.type.vector) continue;
      NumberField inner = outer;
      absl::StrAppend(&inner.name, outer.path.empty() ? "" : ".", field.name);
      if (outer.path.empty()) inner.index = i;
      inner.path.push_back(&field);
      if (field.type.kind != schema::Kind::kTable) {
        InValue(field.type, std::move(inner));
      } else if (inner.path.size() < kMaxTableDepth) {
        InTable(entity_.CompositeOf(field.type), inner);
      }
    }
  }

  std::vector<NumberField> found;

 private:
  bool WithinLimits() { return found.size() < kMaxNumberFields && ++visits_ <= kMaxVisits; }

  void InValue(const schema::Type& type, NumberField value) {
    if (schema::IsFloat(type.kind) || (schema::IsInteger(type.kind) && !type.is_enum())) {
      value.kind = type.kind;
      return found.push_back(std::move(value));
    }
    if (type.kind != schema::Kind::kStruct) return;
    for (const schema::Field& member : entity_.CompositeOf(type).fields) {
      const uint32_t length = member.type.array_length;
      for (uint32_t i = 0; i < std::max(length, 1U) && WithinLimits(); ++i) {
        NumberField inner = value;
        absl::StrAppend(&inner.name, ".", member.name,
                        length != 0 ? absl::StrCat("[", i, "]") : "");
        inner.offset += member.offset + i * schema::PlainSize(entity_, member.type);
        InValue(member.type, std::move(inner));
      }
    }
  }

  const schema::EntityType& entity_;
  size_t visits_ = 0;
};

}  // namespace

std::optional<long double> NumberField::Read(const detail::RowView& row) const {
  schema::MaybeBytes value = row.Stored(index);
  for (size_t step = 1; step < path.size() && value; ++step) {
    schema::NestedReader table(*value);
    value = schema::FindOrDefault(table, *path[step]);
  }
  const schema::Type& type = path.back()->type;
  if (!value || (type.optional && value->front() == 0)) return std::nullopt;
  const uint8_t* plain = value->data() + (type.optional ? 1 : 0);
  absl::InlinedVector<uint8_t, 64> unpacked;
  if (type.quantiser) {
    unpacked.resize(schema::PlainSize(row.Type(), type));
    schema::Unpack(row.Type(), type, plain, unpacked.data());
    plain = unpacked.data();
  }
  if (schema::IsFloat(kind)) return schema::LoadFloat(kind, plain + offset);
  const int64_t integer = schema::LoadInteger(kind, plain + offset);
  if (schema::IsSigned(kind)) return integer;
  return static_cast<uint64_t>(integer);
}

std::vector<NumberField> NumberFieldsOf(const schema::EntityType& type) {
  NumberSearch search(type);
  search.InTable(type.composites[0], {});
  return std::move(search.found);
}

}  // namespace mirrorbus::http
