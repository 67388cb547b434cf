// Checks that a nested value is the one stored form of what it holds.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "schemas/descriptor/entity_type.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::schema {
namespace {

// Each check gives the cause, or null. No byte is looked at twice, so the work is linear.
class Checker {
 public:
  static constexpr const char* kTooDeep = "tables nest too deep";

  Checker(const EntityType& entity, int max_depth) : entity_(entity), max_depth_(max_depth) {}

  // `depth` counts the tables around the value.
  const char* Value(const Field& field, Bytes value, int depth) const {
    switch (field.storage) {
      case Storage::kString:
        return nullptr;
      case Storage::kFixed:
        if (value.size() != field.size) return "a field has the wrong size";
        if (!field.type.optional) return Packed(field.type, value);
        return value[0] == 1 ? Packed(field.type, value.subspan(1)) : "bad presence byte";
      case Storage::kVector:
        if (value.size() % field.size != 0) return "a vector ends inside an element";
        return Packed(field.type, value);
      case Storage::kNested:
        break;
    }
    return field.type.vector ? Vector(field.type, value, depth) : Element(field.type, value, depth);
  }

 private:
  const char* Packed(const Type& type, Bytes values) const {
    if (IsVerbatim(type)) return nullptr;
    const uint32_t size = StoredSize(entity_, type);
    for (size_t at = 0; at < values.size(); at += size) {
      if (!IsCanonical(entity_, type, &values[at])) return "bad bool, padding or quantised code";
    }
    return nullptr;
  }

  const char* Vector(const Type& type, Bytes value, int depth) const {
    NestedReader reader(value);
    for (Bytes element; reader.NextElement(element);) {
      if (element.empty() && type.kind == Kind::kUnion) continue;
      if (const char* cause = Element(type, element, depth)) return cause;
    }
    return reader.ok() ? nullptr : "bad length in a vector";
  }

  const char* Element(const Type& type, Bytes value, int depth) const {
    if (type.kind == Kind::kString) return nullptr;
    const Composite& composite = entity_.CompositeOf(type);
    if (type.kind == Kind::kTable) return Table(composite, value, depth + 1);
    if (value.empty() || value[0] == 0) return "a union has no tag";
    const Field* member = composite.FindField(value[0]);
    return member == nullptr ? nullptr : Value(*member, value.subspan(1), depth);
  }

  const char* Table(const Composite& table, Bytes value, int depth) const {
    if (depth > max_depth_) return kTooDeep;
    NestedReader reader(value);
    uint16_t id = 0;
    for (Bytes stored; reader.NextField(id, stored);) {
      const Field* field = table.FindField(id);
      if (field == nullptr || (stored.empty() && IsSingleStruct(field->type))) continue;
      if (field->default_value && std::ranges::equal(stored, *field->default_value)) {
        return "a default is written out";
      }
      if (const char* cause = Value(*field, stored, depth)) return cause;
    }
    return reader.ok() ? nullptr : "bad id or length in a table";
  }

  const EntityType& entity_;
  const int max_depth_;
};

}  // namespace

absl::Status CheckNested(const EntityType& type, const Field& field, std::span<const uint8_t> value,
                         int max_depth) {
  max_depth = std::min(max_depth, kMaxDepth);
  const char* cause = Checker(type, max_depth).Value(field, value, 1);
  if (cause == nullptr) return absl::OkStatus();
  if (cause == Checker::kTooDeep) {
    return absl::ResourceExhaustedError(
        absl::StrCat(type.name, ".", field.name, ": tables nest more than ", max_depth, " deep"));
  }
  return absl::InvalidArgumentError(absl::StrCat(type.name, ".", field.name, ": ", cause));
}

}  // namespace mirrorbus::schema
