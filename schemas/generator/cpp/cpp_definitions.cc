// Enums, structs, tables and unions as C++ types.
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "schemas/generator/cpp/cpp_parts.h"

namespace mirrorbus::schema::cpp {
namespace {

using absl::StrAppend;
using absl::Substitute;
using absl::SubstituteAndAppend;

// $0 is the enum, $1 its underlying type and $2 all of its flags.
constexpr const char* kFlagOperators = R"(
constexpr $0 operator|($0 a, $0 b) { return $0(static_cast<$1>(a) | static_cast<$1>(b)); }
constexpr $0 operator&($0 a, $0 b) { return $0(static_cast<$1>(a) & static_cast<$1>(b)); }
constexpr $0 operator^($0 a, $0 b) { return $0(static_cast<$1>(a) ^ static_cast<$1>(b)); }
constexpr $0 operator~($0 a) { return $0(~static_cast<$1>(a) & $2); }
constexpr bool operator!($0 a) { return a == $0(); }
constexpr $0& operator|=($0& a, $0 b) { return a = a | b; }
constexpr $0& operator&=($0& a, $0 b) { return a = a & b; }
constexpr $0& operator^=($0& a, $0 b) { return a = a ^ b; }
)";

// $0 is the union's own name, $1 its full name, $2 its enum, $3 that enum's values, $4 the getter
// for it and $5 the members' functions.
constexpr const char* kUnion = R"(class $0 : public ::mirrorbus::UnionValue {
 public:
  enum class $2 : uint8_t {
    NONE = 0,
$3  };
  $2 $4() const { return static_cast<$2>(UnionValue::Tag()); }
$5
  bool operator==(const $1& other) const { return UnionValue::Equals(other); }
};
)";

// The members of an aggregate that say that its structs are absent, by field id.
std::map<uint16_t, std::string> AbsenceFlags(const Composite& table) {
  CppScope scope = {Names(table.name).own};
  for (const Field& field : table.fields) scope.Take(Escape(field.name));
  std::map<uint16_t, std::string> flags;
  for (const Field& field : table.fields) {
    if (field.may_be_absent) flags[field.id] = scope.Take(field.name + "_absent");
  }
  return flags;
}

std::string Aggregate(const ParsedSchema& parsed, const EntityType& entity, int32_t index) {
  const Composite& composite = entity.composites[index];
  const Names names(composite.name);
  std::string text = "struct " + names.own + " {\n";
  for (const Field& field : composite.fields) {
    const FieldSpelling spelling(entity, index, field);
    StrAppend(&text, Comment(parsed, composite.name + "." + field.name, "  "), "  ",
              spelling.MemberType(), " ", Escape(field.name), spelling.Initialiser(), ";\n");
  }
  const auto flags = AbsenceFlags(composite);
  if (!flags.empty())
    text += "\n  // A struct has no value if its flag is set and it is still at its default.\n";
  for (const auto& [id, flag] : flags) StrAppend(&text, "  bool ", flag, " = false;\n");
  return text + Substitute("\n  bool operator==(const $0&) const = default;\n};\n", names.full);
}

std::string UnionClass(const ParsedSchema& parsed, const EntityType& entity, int32_t index) {
  const Composite& composite = entity.composites[index];
  const Names names(composite.name);
  CppScope scope = {names.own};
  std::string kinds;
  std::string functions;
  for (const Field& member : composite.fields) {
    SubstituteAndAppend(&kinds, "$0    $1 = $2,\n",
                        Comment(parsed, composite.name + "." + member.name, "    "),
                        Escape(member.name), member.id);
    if (const auto alias = AliasOf(member.name, composite.fields))
      SubstituteAndAppend(&kinds, "    $0 = $1,\n", *alias, member.id);
    const std::string from = scope.Take("From" + member.name);
    const std::string as = scope.Take("As" + member.name);
    SubstituteAndAppend(&functions, R"(
  static $0 $1(const $3& value) { return UnionValue::Copy<$0>($4, value); }
  const $3* $2() const { return UnionValue::Get<$3>($4); }
)",
                        names.full, from, as, FieldSpelling(entity, index, member).ElementType(),
                        member.id);
  }
  const std::string kind_enum = scope.Take("Kind");
  return Substitute(kUnion, names.own, names.full, kind_enum, kinds, scope.Take("kind"), functions);
}

std::string StructLayout(const Composite& layout) {
  std::string text = Substitute(R"(  static constexpr size_t kSize = $0;
  static constexpr size_t kFloats = $1;
  static void Members(auto& value, const auto& visit) {
)",
                                layout.size, layout.floats);
  for (const Field& member : layout.fields) {
    SubstituteAndAppend(&text, "    visit(value.$0, $1);\n", Escape(member.name), member.offset);
  }
  return text + "  }\n";
}

std::string TableLayout(const EntityType& entity, int32_t index) {
  const Composite& table = entity.composites[index];
  std::string quantisers;
  std::string visits;
  for (const Field& field : table.fields) {
    const FieldSpelling spelling(entity, index, field);
    if (field.type.is_quaternion()) {
      SubstituteAndAppend(
          &quantisers, "  static constexpr Quantiser $0 = Quantiser::ForQuaternion($1);\n",
          spelling.QuantiserName(), FloatLiteral(Kind::kDouble, field.type.quantiser->precision()));
    } else if (const auto& bounds = field.type.quantiser) {
      SubstituteAndAppend(&quantisers, "  static constexpr Quantiser $0{$1, $2, $3, $4};\n",
                          spelling.QuantiserName(), FloatLiteral(Kind::kDouble, bounds->min()),
                          FloatLiteral(Kind::kDouble, bounds->max()),
                          FloatLiteral(Kind::kDouble, bounds->precision()),
                          bounds->clamps() ? "true" : "false");
    }
    const char* rule = field.storage == Storage::kFixed ? ""
                       : field.default_value            ? ", Rule::kHasDefault"
                       : field.required                 ? ", Rule::kRequired"
                                                        : "";
    SubstituteAndAppend(&visits, "    visit(FieldSpec<$0>{$1, \"$2\"$3}, &Value::$4);\n",
                        spelling.Codec(), field.id, field.name, rule, Escape(field.name));
  }
  std::string flags;
  for (const auto& [id, flag] : AbsenceFlags(table))
    SubstituteAndAppend(&flags, "    if (id == $0) return &Value::$1;\n", id, flag);
  if (!flags.empty())
    flags = "  static constexpr bool Value::*AbsenceFlag(uint16_t id) {\n" + flags +
            "    return nullptr;\n  }\n";
  return Substitute("  using Value = $0;\n$1  static void Fields(const auto&$2) {\n$3  }\n$4",
                    Names(table.name).full, quantisers, visits.empty() ? "" : " visit", visits,
                    flags);
}

std::string UnionLayout(const EntityType& entity, int32_t index) {
  std::string visits;
  for (const Field& member : entity.composites[index].fields) {
    SubstituteAndAppend(&visits, "    visit($0, $1());\n", member.id,
                        FieldSpelling(entity, index, member).Codec());
  }
  return Substitute("  static void Members(const auto&$0) {\n$1  }\n",
                    visits.empty() ? "" : " visit", visits);
}

}  // namespace

std::string EnumPart(const ParsedSchema& parsed, const Enum& definition) {
  const Names names(definition.name);
  const std::string underlying = ScalarTypeName(definition.kind);
  std::string text = Substitute("$0enum class $1 : $2 {\n", Comment(parsed, definition.name),
                                names.own, underlying);
  int64_t all_flags = 0;
  for (const EnumValue& value : definition.values) {
    StrAppend(&text, Comment(parsed, definition.name + "." + value.name, "  "), "  ",
              Escape(value.name), " = ", IntegerLiteral(definition.kind, value.value), ",\n");
    if (const auto alias = AliasOf(value.name, definition.values))
      StrAppend(&text, "  ", *alias, " = ", Escape(value.name), ",\n");
    all_flags |= value.value;
  }
  text += "};\n";
  if (definition.bit_flags) {
    SubstituteAndAppend(&text, kFlagOperators, names.full, underlying,
                        IntegerLiteral(definition.kind, all_flags));
  }
  return InNamespace(names.space, text);
}

std::string CompositePart(const ParsedSchema& parsed, const EntityType& entity, int32_t index) {
  const Composite& composite = entity.composites[index];
  const Names names(composite.name);
  const std::string type = composite.kind == Kind::kUnion ? UnionClass(parsed, entity, index)
                                                          : Aggregate(parsed, entity, index);
  const std::string layout = composite.kind == Kind::kStruct  ? StructLayout(composite)
                             : composite.kind == Kind::kTable ? TableLayout(entity, index)
                                                              : UnionLayout(entity, index);
  return InNamespace(names.space, Comment(parsed, composite.name) + type) +
         InNamespace("mirrorbus::codec",
                     Substitute("template <>\nstruct Layout<$0> {\n$1};\n", names.full, layout));
}

}  // namespace mirrorbus::schema::cpp
