// Types and fields in the words of a schema, for messages.
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "schemas/descriptor/entity_type.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::schema {
namespace {

std::string KindName(Kind kind) {
  static constexpr std::array kNames = {"bool", "byte", "ubyte", "short", "ushort", "int",
                                        "uint", "long", "ulong", "float", "double", "string"};
  return kNames[static_cast<size_t>(kind)];
}

std::string DoubleText(double number) {
  uint8_t plain[8];
  SaveFloat(Kind::kDouble, number, plain);
  return ScalarText(Kind::kDouble, plain);
}

std::string DefaultText(const EntityType& entity, const Field& field) {
  const Type& type = field.type;
  if (type.optional) return " = null";
  if (!field.default_value) return "";
  if (type.vector) return " = []";
  const std::vector<uint8_t>& stored = *field.default_value;
  if (type.kind == Kind::kString) {
    return " = \"" + absl::CEscape(std::string(stored.begin(), stored.end())) + "\"";
  }
  if (!IsScalar(type.kind)) return "";
  uint8_t plain[8];
  Unpack(entity, type, stored.data(), plain);
  return LoadInteger(type.kind, plain) == 0 ? "" : " = " + ScalarText(type.kind, plain);
}

}  // namespace

std::string Describe(const EntityType& entity, const Type& type) {
  std::string name = IsComposite(type.kind) ? entity.CompositeOf(type).name
                     : type.is_enum()       ? entity.EnumOf(type).name
                                            : KindName(type.kind);
  if (type.array_length != 0) return absl::StrCat("[", name, ":", type.array_length, "]");
  return type.vector ? "[" + name + "]" : name;
}

std::string Describe(const EntityType& entity, const Field& field) {
  std::string text = absl::StrCat(field.name, ":", Describe(entity, field.type),
                                  DefaultText(entity, field), " (id: ", field.id);
  if (field.type.is_quaternion()) {
    text += ", quaternion";
    const double precision = field.type.quantiser->precision();
    if (precision != kDefaultQuaternionPrecision)
      absl::StrAppend(&text, ", precision: ", DoubleText(precision));
  } else if (const auto& bounds = field.type.quantiser) {
    absl::StrAppend(&text, ", min: ", DoubleText(bounds->min()),
                    ", max: ", DoubleText(bounds->max()),
                    ", precision: ", DoubleText(bounds->precision()));
  }
  return text + ")";
}

}  // namespace mirrorbus::schema
