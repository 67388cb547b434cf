// An entity's view, editor and traits.
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "schemas/generator/cpp/cpp_parts.h"

namespace mirrorbus::schema::cpp {
namespace {

using absl::StrAppend;
using absl::Substitute;
using absl::SubstituteAndAppend;

constexpr const char* kClasses = R"(namespace codec = ::mirrorbus::codec;

enum class @Field {
@fields};

// What @View and @Editor can read, beside InCell().
template <class Row>
class @Getters : public Row {
 public:
  explicit @Getters(const Row& row) : Row(row) {}

  ::mirrorbus::EntityRef<@Tag> Id() const { return Row::Id(); }
@getters
  @Value ToValue() const { return codec::ToValue<@Value>(*this); }
  ::absl::StatusOr<std::vector<uint8_t>> ToFlatBuffer() const { return codec::ToFlatBuffer(*this); }
};

@commentclass @View : public @Getters<codec::RowView> {
 public:
  using @Getters::@Getters;
};

class @Editor : public @Getters<codec::RowEditor> {
 public:
  using @Getters::@Getters;
@setters};
)";

constexpr const char* kTraits = R"(template <>
struct Traits<@Tag> {
  using Value = @Value;
  using View = ::@space::@View;
  using Editor = ::@space::@Editor;
  using Field = ::@space::@Field;
@key
  static constexpr bool HasRanges([[maybe_unused]] Field field) { return @ranges; }
  static ::absl::Status Encode(const Value& value, codec::Record& record) {
    return codec::Encode(value, record);
  }
  static ::absl::Status EncodeFlatBuffer(codec::Bytes buffer, codec::Record& record) {
    static const auto& encoder = *new codec::FlatBufferEncoder(Descriptor());
    return encoder.Encode(buffer, record);
  }
  static codec::Bytes Descriptor() {
    static constexpr uint8_t kBytes[] = {@descriptor
    };
    return kBytes;
  }
};
)";

// The getters and setters of one entity.
class EntityMembers {
 public:
  EntityMembers(const ParsedSchema& parsed, const EntityType& entity, CppScope scope,
                std::string editor)
      : entity_(entity), scope_(std::move(scope)), editor_(std::move(editor)) {
    // A field's own name comes before any name made from another field's.
    std::vector<std::string> names;
    names.reserve(entity.fields.size());
    for (const Field& field : entity.fields) names.push_back(scope_.Take(Escape(field.name)));
    for (size_t i = 0; i < entity.fields.size(); ++i) {
      getters += Comment(parsed, entity.name + "." + entity.fields[i].name, "  ");
      AddGetters(i, names[i]);
      if (entity.key != i) AddSetters(i);
    }
  }

  std::string getters;
  std::string setters;

 private:
  void AddGetters(size_t index, const std::string& name) {
    const Field& field = entity_.fields[index];
    const FieldSpelling spelling(entity_, 0, field, "codec::");
    const auto add = [&](const std::string& type, const std::string& getter,
                         const std::string& function) {
      const std::string head = Substitute("  $0 $1() const {", type, getter);
      const std::string body = Substitute("return codec::$0(*this, $1);", function, index);
      const bool fits = head.size() + body.size() <= 97;
      StrAppend(&getters, head, fits ? " " : "\n    ", body, fits ? " " : "\n  ", "}\n");
    };
    switch (field.storage) {
      case Storage::kFixed:
        add(spelling.ValueType(), name, "Get<" + spelling.Codec() + ">");
        if (!field.may_be_absent) return;
        break;
      case Storage::kString:
        add("std::string_view", name, "GetText");
        break;
      case Storage::kVector:
        add("::mirrorbus::VectorView<" + spelling.ElementCodec() + ">", name,
            "GetVector<" + spelling.ElementCodec() + ">");
        break;
      case Storage::kNested:
        add(spelling.MemberType(), name,
            Substitute("GetNested<$0, $1>", spelling.Codec(), spelling.MemberType()));
        break;
    }
    add("bool", scope_.Take("has_" + field.name), "Has");
  }

  void AddSetters(size_t index) {
    const Field& field = entity_.fields[index];
    const FieldSpelling spelling(entity_, 0, field, "codec::");
    const auto add = [&](const std::string& setter, const std::string& parameters,
                         const std::string& function, const std::string& arguments) {
      SubstituteAndAppend(&setters, R"(  $6$0& $1($2) {
    codec::$3(*this, $4$5);
    return *this;
  }
)",
                          editor_, scope_.Take(setter), parameters, function, index, arguments,
                          // Inlined, a chain of these setters keeps its editor in registers.
                          function.starts_with("Set<") ? "[[__gnu__::__always_inline__]] " : "");
    };
    const auto parameter = [&](const std::string& type) {
      return (IsScalar(field.type.kind) ? type : "const " + type + "&") + " value";
    };
    const std::string set = "set_" + field.name;
    setters += "\n";
    switch (field.storage) {
      case Storage::kFixed:
        add(set, parameter(spelling.ValueType()), "Set<" + spelling.Codec() + ">", ", value");
        break;
      case Storage::kString:
        add(set, "std::string_view value", "SetText", ", value");
        break;
      case Storage::kVector: {
        const std::string codec = "<" + spelling.ElementCodec() + ">";
        const std::string items = "::mirrorbus::Items<" + spelling.ElementType() + "> items";
        add(set, items, "SetVector" + codec, ", items");
        add(set + "_at", "size_t index, " + parameter(spelling.ElementType()), "SetElement" + codec,
            ", index, value");
        add(set + "_range", "size_t first, " + items, "SetRange" + codec, ", first, items");
        add("resize_" + field.name, "size_t size", "Resize" + codec, ", size");
        break;
      }
      case Storage::kNested:
        add(set, parameter(spelling.ValueType()), "SetNested<" + spelling.Codec() + ">",
            field.required ? ", value, \"" + field.name + "\"" : ", value");
        break;
    }
    if (spelling.MayBeAbsent() || field.may_be_absent) add("clear_" + field.name, "", "Clear", "");
  }

  const EntityType& entity_;
  CppScope scope_;
  std::string editor_;
};

std::string KeyMembers(const EntityType& entity) {
  if (!entity.key) return "";
  const Field& key = entity.fields[*entity.key];
  const FieldSpelling spelling(entity, 0, key, "codec::");
  const bool is_text = key.storage == Storage::kString;
  return Substitute(R"(  using Key = $0;

  static constexpr size_t kKeyField = $2;
  static Key KeyOf(const Value& value) { return value.$3; }
  static auto StoredKey(Key key) { return codec::$1(key); })",
                    is_text ? "std::string_view" : spelling.ValueType(),
                    is_text ? "BytesOf" : "Saved<" + spelling.Codec() + ">", *entity.key,
                    Escape(key.name));
}

// The condition that `field` is a vector of scalars, enums or structs.
std::string HasRanges(const EntityType& entity) {
  std::string condition;
  for (const Field& field : entity.fields) {
    if (field.storage == Storage::kVector)
      StrAppend(&condition, condition.empty() ? "" : " || ",
                "field == Field::", Escape(field.name));
  }
  return condition.empty() ? "false" : condition;
}

std::string ByteList(const std::vector<uint8_t>& bytes) {
  constexpr size_t kWidth = 96;
  std::string text;
  size_t line_end = 0;
  for (const uint8_t byte : bytes) {
    if (text.size() >= line_end) {
      line_end = text.size() + kWidth;
      text += "\n        ";
    }
    StrAppend(&text, static_cast<int>(byte), ",");
  }
  return text;
}

}  // namespace

std::string EntityPart(const ParsedSchema& parsed, const EntityType& entity, CppScope& scope) {
  const Names names(entity.name);
  const std::string stem = entity.name.substr(entity.name.rfind('.') + 1);
  const std::string field_enum = scope.Take(stem + "Field");
  const std::string getters = scope.Take(stem + "Getters");
  const std::string view = scope.Take(stem + "View");
  const std::string editor = scope.Take(stem + "Editor");
  const EntityMembers members(parsed, entity,
                              {getters, view, editor, "Row", "Id", "InCell", "Exists", "MoveToCell",
                               "ToValue", "ToFlatBuffer"},
                              editor);
  std::string fields;
  for (const Field& field : entity.fields) StrAppend(&fields, "  ", Escape(field.name), ",\n");

  const std::vector<std::pair<std::string, std::string>> words = {
      {"@Tag", names.full_tag},      {"@space", names.space},
      {"@Value", names.full},        {"@Field", field_enum},
      {"@Getters", getters},         {"@View", view},
      {"@Editor", editor},           {"@comment", Comment(parsed, entity.name)},
      {"@fields", fields},           {"@getters", members.getters},
      {"@setters", members.setters}, {"@ranges", HasRanges(entity)},
      {"@key", KeyMembers(entity)},  {"@descriptor", ByteList(entity.descriptor)}};
  return InNamespace(names.tag_space,
                     "struct " + names.tag + ";  // Only a tag; flatc's header may define it.\n") +
         InNamespace(names.space, absl::StrReplaceAll(kClasses, words)) +
         InNamespace("mirrorbus", absl::StrReplaceAll(kTraits, words));
}

}  // namespace mirrorbus::schema::cpp
