#include "bindings/cli/commands/new_schema.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/json/json.h"
#include "flatbuffers/idl.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr std::string_view kNumberTypes[] = {
    "byte", "ubyte", "short", "ushort", "int",   "uint",   "long",  "ulong",  "float",   "double",
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"};

struct FloatStruct {
  const char* name;
  std::string_view members;
};
constexpr FloatStruct kStructs[] = {
    {"Vec2", "xy"}, {"Vec3", "xyz"}, {"Vec4", "xyzw"}, {"Quat", "xyzw"}};

absl::Status CheckName(const std::string& name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      Quoted(name) + " is not a name: use ASCII letters, digits and _, and no digit first");
}

absl::StatusOr<std::string> ReadElementType(absl::string_view given) {
  const std::string type = absl::AsciiStrToLower(given);
  if (IsNumberType(type) || type == "bool" || type == "string") return type;
  for (const FloatStruct& known : kStructs) {
    if (type == absl::AsciiStrToLower(known.name)) return known.name;
  }
  return absl::InvalidArgumentError(
      "unknown type; use bool, byte, ubyte, short, ushort, int, uint, long, ulong, float, double, "
      "string, vec2, vec3, vec4, quat, or [TYPE] for a vector");
}

absl::StatusOr<std::string> ReadType(absl::string_view given) {
  absl::string_view element = given;
  if (!absl::ConsumePrefix(&element, "[") || !absl::ConsumeSuffix(&element, "]")) {
    return ReadElementType(given);
  }
  MB_ASSIGN_OR_RETURN(const std::string type, ReadElementType(element));
  return "[" + type + "]";
}

// One token, whatever it holds. FlatBuffers' parser judges whether it suits the type.
absl::StatusOr<std::string> ReadDefault(const std::string& type, const std::string& given) {
  if (std::string quoted; type == "string" && AppendJsonString(given, quoted)) return quoted;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '+' || c == '-';
  };
  if (!given.empty() && std::ranges::all_of(given, allowed)) return given;
  return absl::InvalidArgumentError(Quoted(given) + " cannot be its default");
}

absl::StatusOr<NewField> ReadField(absl::string_view spec) {
  NewField field;
  field.key = absl::ConsumeSuffix(&spec, ":key");
  const std::vector<std::string> sides = absl::StrSplit(spec, absl::MaxSplits('=', 1));
  const std::vector<std::string> words = absl::StrSplit(sides[0], ':');
  if (words.size() != 2) return absl::InvalidArgumentError("expected NAME:TYPE[=DEFAULT][:key]");
  MB_RETURN_IF_ERROR(CheckName(field.name = words[0]));
  MB_ASSIGN_OR_RETURN(field.type, ReadType(words[1]));
  if (sides.size() == 2) {
    MB_ASSIGN_OR_RETURN(field.default_value, ReadDefault(field.type, sides[1]));
  }
  if (field.key && field.default_value == "null") {
    return absl::InvalidArgumentError("a key cannot be optional");
  }
  return field;
}

std::string TextOf(const NewSchema& schema) {
  std::string text = schema.name_space.empty() ? "" : "namespace " + schema.name_space + ";\n\n";
  for (const FloatStruct& known : kStructs) {
    const auto uses = [&](const NewField& field) {
      return field.type == known.name || field.type == absl::StrCat("[", known.name, "]");
    };
    if (std::ranges::none_of(schema.fields, uses)) continue;
    absl::StrAppend(&text, "struct ", known.name, " {\n");
    for (const char member : known.members) text += std::string("  ") + member + ":float;\n";
    text += "}\n\n";
  }
  absl::StrAppend(&text, "table ", schema.table, " {\n");
  for (const NewField& field : schema.fields) {
    absl::StrAppend(&text, "  ", field.name, ":", field.type,
                    field.default_value.empty() ? "" : " = ", field.default_value,
                    field.key ? " (key)" : "", ";\n");
  }
  return absl::StrCat(text, "}\n\nroot_type ", schema.table, ";\n");
}

absl::Status CheckParses(const NewSchema& schema) {
  flatbuffers::IDLOptions options;
  options.no_warnings = true;
  flatbuffers::Parser parser(options);
  if (parser.Parse(TextOf(schema).c_str())) return absl::OkStatus();
  // Without the line number, since the user has not seen the text.
  const std::pair<std::string, std::string> place_and_cause =
      absl::StrSplit(parser.error_, absl::MaxSplits("error: ", 1));
  return absl::InvalidArgumentError(place_and_cause.second);
}

}  // namespace

bool IsNumberType(const std::string& type) {
  return std::ranges::find(kNumberTypes, type) != std::end(kNumberTypes);
}

absl::StatusOr<NewSchema> MakeSchema(const std::string& type,
                                     const std::vector<std::string>& fields) {
  std::vector<std::string> names = absl::StrSplit(type, '.');
  for (const std::string& name : names) MB_RETURN_IF_ERROR(CheckName(name));
  NewSchema schema = {.name_space = absl::StrJoin(names.begin(), names.end() - 1, "."),
                      .table = names.back()};
  for (const std::string& spec : fields) {
    const absl::StatusOr<NewField> field = ReadField(spec);
    if (field.ok()) schema.fields.push_back(*field);
    // After each field, so that the parser's complaint can be put to the right argument.
    MB_RETURN_IF_ERROR(
        In("field " + Quoted(spec), field.ok() ? CheckParses(schema) : field.status()));
  }
  schema.text = TextOf(schema);
  return schema;
}

}  // namespace mirrorbus::cli
