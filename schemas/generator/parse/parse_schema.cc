#include "schemas/generator/parse/parse_schema.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "flatbuffers/util.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/generator/parse/schema_file.h"
#include "schemas/status_macros.h"

namespace mirrorbus::schema {
namespace {

namespace fb = ::flatbuffers;

std::optional<Kind> KindOf(const fb::Type& type) {
  static_assert(fb::BASE_TYPE_STRING - fb::BASE_TYPE_BOOL == static_cast<int>(Kind::kString));
  if (type.base_type >= fb::BASE_TYPE_BOOL && type.base_type <= fb::BASE_TYPE_STRING) {
    return static_cast<Kind>(type.base_type - fb::BASE_TYPE_BOOL);
  }
  if (type.base_type == fb::BASE_TYPE_STRUCT) {
    return type.struct_def->fixed ? Kind::kStruct : Kind::kTable;
  }
  if (type.base_type == fb::BASE_TYPE_UNION) return Kind::kUnion;
  return std::nullopt;
}

fb::Type ElementOf(const fb::Type& type) { return fb::IsSeries(type) ? type.VectorType() : type; }

bool HoldsOnlyFloats(const fb::Type& type) {
  const fb::Type element = ElementOf(type);
  if (!fb::IsStruct(element)) return fb::IsFloat(element.base_type);
  return std::ranges::all_of(element.struct_def->fields.vec, [](const fb::FieldDef* member) {
    return HoldsOnlyFloats(member->value.type);
  });
}

// How many scalars of one type a struct holds, at any depth.
size_t CountScalars(const fb::StructDef& layout, fb::BaseType scalar) {
  size_t count = 0;
  for (const fb::FieldDef* member : layout.fields.vec) {
    const fb::Type& whole = member->value.type;
    const fb::Type element = ElementOf(whole);
    const size_t in_each = fb::IsStruct(element)         ? CountScalars(*element.struct_def, scalar)
                           : element.base_type == scalar ? 1
                                                         : 0;
    count += in_each * (fb::IsArray(whole) ? whole.fixed_length : 1);
  }
  return count;
}

bool IsStructOfFloats(const fb::Type& type) { return fb::IsStruct(type) && HoldsOnlyFloats(type); }

// The field that the parser adds before each union.
bool IsUnionTag(const fb::Type& type) {
  return fb::IsUnionType(fb::IsVector(type) ? type.VectorType() : type);
}

template <class Number>
Number ParseNumber(const std::string& constant) {
  Number number = 0;
  fb::StringToNumber(constant.c_str(), &number);  // The parser has checked it.
  return number;
}

std::vector<uint8_t> ScalarDefault(const Type& type, const std::string& constant) {
  uint8_t plain[8];
  if (IsFloat(type.kind)) {
    const double value =
        type.kind == Kind::kFloat ? ParseNumber<float>(constant) : ParseNumber<double>(constant);
    SaveFloat(type.kind, std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value,
              plain);
  } else {
    SaveInteger(type.kind,
                IsSigned(type.kind) ? ParseNumber<int64_t>(constant)
                                    : static_cast<int64_t>(ParseNumber<uint64_t>(constant)),
                plain);
  }
  const EntityType no_structs;
  std::vector<uint8_t> stored(StoredSize(no_structs, type));
  Pack(no_structs, type, plain, stored.data());
  return stored;
}

// A union's underlying type, and its members' own numbers, which AdaptForParser has set aside.
void RestoreTags(const fb::EnumDef& from, Composite& to) {
  const fb::Value* type = from.attributes.Lookup(kTagTypeAttribute);
  const fb::Value* numbers = from.attributes.Lookup(kTagNumbersAttribute);
  if (type == nullptr || numbers == nullptr) return;
  // In the order of Kind. Any other type is refused as a bool would be.
  constexpr std::array kNames = {"byte",  "ubyte",  "short", "ushort", "int",   "uint",
                                 "long",  "ulong",  "int8",  "uint8",  "int16", "uint16",
                                 "int32", "uint32", "int64", "uint64"};
  const auto place =
      static_cast<size_t>(std::ranges::find(kNames, type->constant) - kNames.begin());
  to.tag_kind = place < kNames.size() ? static_cast<Kind>(1 + place % 8) : Kind::kBool;
  for (const auto entry : absl::StrSplit(numbers->constant, ' ', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(entry, '=');
    const auto member = std::ranges::find(to.fields, ParseNumber<uint16_t>(pair.first), &Field::id);
    if (member != to.fields.end()) member->wide_tag = ParseNumber<int64_t>(pair.second);
  }
}

// Turns one table, and all that it reaches, into a type. Definitions are numbered breadth first,
// so that the result does not depend on their order in the files.
class Converter {
 public:
  Converter(const SchemaFile& file, ParsedSchema& parsed) : file_(file), parsed_(parsed) {}

  absl::StatusOr<TypePtr> Convert(const fb::StructDef& root, const std::string& identifier) {
    IndexOf(fb::Type(fb::BASE_TYPE_STRUCT, const_cast<fb::StructDef*>(&root)));
    for (size_t i = 0; i < reached_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
      const fb::Type type = reached_[i];
      MB_ASSIGN_OR_RETURN(Composite composite, type.base_type == fb::BASE_TYPE_UNION
                                                   ? ConvertUnion(*type.enum_def)
                                                   : ConvertObject(*type.struct_def));
      draft_.composites.push_back(std::move(composite));
    }
    const std::vector<Field>& fields = draft_.composites[0].fields;
    for (size_t i = 0; i < fields.size(); ++i) {
      if (!root.fields.Lookup(fields[i].name)->key) continue;
      draft_.key = i;
      if (fields[i].type.quantiser) {
        return file_.ErrorAt(root, fields[i].name, "a key cannot be quantised");
      }
    }
    draft_.file_identifier = identifier;
    absl::StatusOr<TypePtr> type = BuildType(draft_);
    if (!type.ok()) return file_.ErrorAt(root, "", std::string(type.status().message()));
    return type;
  }

 private:
  void KeepComment(const std::string& name, const std::vector<std::string>& lines) {
    if (!lines.empty()) parsed_.comments[name] = lines;
  }

  int32_t IndexOf(const fb::Type& type) {
    const bool is_object = type.base_type == fb::BASE_TYPE_STRUCT;
    if (!is_object && type.enum_def == nullptr) return -1;
    const bool is_composite = is_object || type.enum_def->is_union;
    const fb::Definition* definition = type.enum_def;
    if (is_object) definition = type.struct_def;
    const size_t next = is_composite ? reached_.size() : draft_.enums.size();
    const auto [entry, added] = indices_.emplace(definition, static_cast<int32_t>(next));
    if (!added) return entry->second;
    KeepComment(FullName(*definition), definition->doc_comment);
    if (is_composite) {
      reached_.push_back(type);
    } else {
      draft_.enums.push_back(ConvertEnum(*type.enum_def));
    }
    return entry->second;
  }

  Enum ConvertEnum(const fb::EnumDef& from) {
    Enum to{.name = FullName(from),
            .kind = *KindOf(from.underlying_type),
            .bit_flags = from.attributes.Lookup("bit_flags") != nullptr};
    for (const fb::EnumVal* value : from.Vals()) {
      to.values.push_back({value->name, value->GetAsInt64()});
      KeepComment(to.name + "." + value->name, value->doc_comment);
    }
    return to;
  }

  absl::StatusOr<Composite> ConvertUnion(const fb::EnumDef& from) {
    Composite to{.name = FullName(from), .kind = Kind::kUnion};
    for (const fb::EnumVal* member : from.Vals()) {
      if (member->IsZero()) continue;
      const std::optional<Kind> kind = KindOf(member->union_type);
      if (!kind) return file_.ErrorAt(from, member->name, "this type is not supported");
      to.fields.push_back({.name = member->name,
                           .id = static_cast<uint16_t>(member->GetAsUInt64()),
                           .type = {.kind = *kind, .index = IndexOf(member->union_type)}});
      KeepComment(to.name + "." + member->name, member->doc_comment);
    }
    RestoreTags(from, to);
    return to;
  }

  absl::StatusOr<Composite> ConvertObject(const fb::StructDef& from) {
    Composite to{.name = FullName(from), .kind = from.fixed ? Kind::kStruct : Kind::kTable};
    if (from.fixed) to.alignment = static_cast<uint32_t>(from.minalign);
    MB_RETURN_IF_ERROR(RefuseBounds(from, from, ""));
    // The parser has put the fields in order of id, with no gaps.
    for (size_t i = 0; i < from.fields.vec.size(); ++i) {
      const fb::FieldDef& field = *from.fields.vec[i];
      const auto id = static_cast<uint16_t>(i);
      if (IsUnionTag(field.value.type)) continue;
      if (field.deprecated) {
        to.deprecated.push_back({field.name, id});
        continue;
      }
      MB_ASSIGN_OR_RETURN(Field converted, ConvertField(from, field));
      converted.id = id;
      converted.nested_key = field.key && &from != reached_[0].struct_def;
      to.fields.push_back(std::move(converted));
      KeepComment(to.name + "." + field.name, field.doc_comment);
    }
    return to;
  }

  absl::StatusOr<Field> ConvertField(const fb::StructDef& owner, const fb::FieldDef& from) {
    fb::Type whole = from.value.type;
    const bool vector64 = from.attributes.Lookup("vector64") != nullptr;
    // Newer parsers give it a base type of its own.
    if (vector64 && whole.element != fb::BASE_TYPE_NONE && !owner.fixed)
      whole.base_type = fb::BASE_TYPE_VECTOR;
    const fb::Type element = ElementOf(whole);
    const std::optional<Kind> kind = KindOf(element);
    if (!kind) return file_.ErrorAt(owner, from.name, "this type is not supported");
    Field to{.name = from.name, .type = {.kind = *kind, .index = IndexOf(element)}};
    MB_ASSIGN_OR_RETURN(to.entity_ref, TargetOf(owner, from, to.type));
    if (owner.fixed) {
      if (fb::IsArray(whole)) to.type.array_length = whole.fixed_length;
      MB_RETURN_IF_ERROR(RefuseBounds(owner, from, from.name));
      return to;
    }
    to.type.vector = fb::IsVector(whole);
    to.type.optional = fb::IsScalar(whole.base_type) && from.IsOptional();
    to.required = from.IsRequired() || (from.key && *kind == Kind::kStruct);
    to.vector64 = vector64;
    to.offset64 = vector64 || from.attributes.Lookup("offset64") != nullptr;
    to.may_be_absent = IsSingleStruct(to.type) && !to.required;
    const bool quaternion = IsMarkedQuaternion(from, element);
    absl::StatusOr<std::optional<Quantiser>> quantiser =
        quaternion ? QuaternionOf(from, element) : QuantiserOf(from);
    if (quantiser.ok()) {
      to.type.quantiser = *quantiser;
    } else if (quaternion || !OwnsBounds() || (HasAllBounds(from) && HoldsOnlyFloats(whole))) {
      return file_.ErrorAt(owner, from.name, std::string(quantiser.status().message()));
    }
    MB_RETURN_IF_ERROR(CheckClamping(owner, from, to.type));
    if (from.IsDefault()) to.default_value = DefaultOf(to.type, from.value.constant);
    KeepAttributes(from, to);
    return to;
  }

  // The table that (entity_ref) names, looked up as a field's type is. Empty with no such
  // attribute. A schema that declares the attribute may have its own use for it, so there it counts
  // only with a value, on a field that can hold ids.
  absl::StatusOr<std::string> TargetOf(const fb::StructDef& owner, const fb::FieldDef& field,
                                       const Type& type) const {
    const fb::Value* name = field.attributes.Lookup("entity_ref");
    if (name == nullptr) return "";
    const bool holds_ids =
        !owner.fixed && !field.key && type.kind == Kind::kUint64 && !type.is_enum();
    // The parser gives "0" for an attribute with no value.
    if (file_.Declares("entity_ref") && (!holds_ids || name->constant == "0")) return "";
    if (!holds_ids) {
      return file_.ErrorAt(owner, field.name,
                           "entity_ref is for a table's ulong or [ulong] that is not its key");
    }
    const fb::Namespace& space = *owner.defined_namespace;
    for (size_t depth = space.components.size() + 1; depth-- > 0;) {
      const fb::StructDef* target =
          file_.parser().structs_.Lookup(space.GetFullyQualifiedName(name->constant, depth));
      if (target != nullptr && !target->fixed) return FullName(*target);
    }
    return file_.ErrorAt(
        owner, field.name,
        absl::StrCat("entity_ref must name a table, and \"", name->constant, "\" is none"));
  }

  absl::Status CheckClamping(const fb::StructDef& owner, const fb::FieldDef& field,
                             const Type& type) const {
    if (!type.quantiser) {
      if (field.attributes.Lookup("clamp") == nullptr || file_.Declares("clamp"))
        return absl::OkStatus();
      return file_.ErrorAt(owner, field.name, "clamp needs min, max and precision");
    }
    if (!IsFloat(type.kind) || type.vector || type.optional) return absl::OkStatus();
    // A field with no default of its own starts at the step nearest 0.
    const auto fallback = ParseNumber<double>(field.value.constant);
    if (fallback == 0 || type.quantiser->Accepts(fallback)) return absl::OkStatus();
    return file_.ErrorAt(owner, field.name, "the default is not between min and max");
  }

  static std::optional<std::vector<uint8_t>> DefaultOf(const Type& type, const std::string& text) {
    if (type.vector) return std::vector<uint8_t>();
    if (type.kind == Kind::kString) return std::vector<uint8_t>(text.begin(), text.end());
    if (IsScalar(type.kind)) return ScalarDefault(type, text);
    return std::nullopt;
  }

  void KeepAttributes(const fb::FieldDef& from, Field& to) {
    const fb::Value* alignment = from.attributes.Lookup("force_align");
    if (alignment != nullptr && to.type.vector) {
      to.alignment = ParseNumber<uint8_t>(alignment->constant);
    }
    if (from.nested_flatbuffer != nullptr && !from.nested_flatbuffer->fixed) {
      to.nested_root = IndexOf(fb::Type(fb::BASE_TYPE_STRUCT, from.nested_flatbuffer));
    }
    to.flexbuffer = from.flexbuffer;
    if (const fb::Value* hash = from.attributes.Lookup("hash")) to.hash = hash->constant;
  }

  // A schema that declares one of these attributes may have its own use for it, so there only all
  // three together, on floats, mean anything to us.
  bool OwnsBounds() const {
    return std::ranges::any_of(kBounds, [&](const char* name) { return file_.Declares(name); });
  }

  static size_t CountBounds(const fb::Definition& definition) {
    return std::ranges::count_if(
        kBounds, [&](const char* name) { return definition.attributes.Lookup(name) != nullptr; });
  }
  static bool HasAllBounds(const fb::Definition& definition) {
    return CountBounds(definition) == kBounds.size();
  }

  absl::Status RefuseBounds(const fb::StructDef& owner, const fb::Definition& marked,
                            const std::string& field) const {
    if (marked.attributes.Lookup(kQuaternionAttribute) != nullptr &&
        !file_.Declares(kQuaternionAttribute)) {
      return file_.ErrorAt(owner, field, "put quaternion on a field of a table");
    }
    if (CountBounds(marked) == 0 || OwnsBounds()) return absl::OkStatus();
    return file_.ErrorAt(owner, field, "put min, max and precision on a field of a table");
  }

  static absl::StatusOr<std::optional<Quantiser>> QuantiserOf(const fb::FieldDef& field) {
    if (CountBounds(field) == 0) return std::nullopt;
    if (!HasAllBounds(field)) {
      return absl::InvalidArgumentError(
          "quantising needs all of (min: -1000, max: 1000, precision: 0.05)");
    }
    if (!HoldsOnlyFloats(field.value.type)) {
      return absl::InvalidArgumentError(
          "only floats, and structs of nothing but floats, can be quantised");
    }
    std::array<double, 3> bounds{};
    for (size_t i = 0; i < bounds.size(); ++i) {
      if (!absl::SimpleAtod(field.attributes.Lookup(kBounds[i])->constant, &bounds[i])) {
        return absl::InvalidArgumentError(absl::StrCat(kBounds[i], " must be a number"));
      }
    }
    MB_ASSIGN_OR_RETURN(const Quantiser quantiser,
                        MakeQuantiser(bounds[0], bounds[1], bounds[2],
                                      field.attributes.Lookup("clamp") != nullptr));
    return std::optional(quantiser);
  }

  // A schema that declares the attribute may have its own use for it, so there it means anything to
  // us only on a struct of floats.
  bool IsMarkedQuaternion(const fb::FieldDef& field, const fb::Type& element) const {
    return field.attributes.Lookup(kQuaternionAttribute) != nullptr &&
           (!file_.Declares(kQuaternionAttribute) || IsStructOfFloats(element));
  }

  static absl::StatusOr<std::optional<Quantiser>> QuaternionOf(const fb::FieldDef& field,
                                                               const fb::Type& element) {
    const auto count = [&](fb::BaseType scalar) {
      return IsStructOfFloats(element) ? CountScalars(*element.struct_def, scalar) : 0;
    };
    const size_t floats = count(fb::BASE_TYPE_FLOAT);
    const size_t doubles = count(fb::BASE_TYPE_DOUBLE);
    if (floats + doubles != 4 || (floats != 0 && doubles != 0))
      return absl::InvalidArgumentError(kQuaternionTypeRule);
    // The parser gives "0" for an attribute with no value.
    if (field.attributes.Lookup(kQuaternionAttribute)->constant != "0") {
      return absl::InvalidArgumentError(
          "quaternion takes no value; for another step, write (quaternion, precision: 0.001)");
    }
    for (const char* name : {"min", "max", "clamp"}) {
      if (field.attributes.Lookup(name) == nullptr) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("a quaternion is normalised, so it takes no ", name));
    }
    double precision = kDefaultQuaternionPrecision;
    const fb::Value* given = field.attributes.Lookup("precision");
    if (given != nullptr && !absl::SimpleAtod(given->constant, &precision))
      return absl::InvalidArgumentError("precision must be a number");
    MB_ASSIGN_OR_RETURN(const Quantiser quantiser, MakeQuaternionQuantiser(precision));
    return std::optional(quantiser);
  }

  const SchemaFile& file_;
  ParsedSchema& parsed_;
  EntityType draft_;
  std::vector<fb::Type> reached_;  // Composites, in the order of their indices.
  std::map<const fb::Definition*, int32_t> indices_;
};

using Tables = std::vector<const fb::StructDef*>;

std::string ListNames(const Tables& tables) {
  std::vector<std::string> names;
  for (const fb::StructDef* table : tables) names.push_back(FullName(*table));
  std::ranges::sort(names);
  return names.empty() ? "none" : absl::StrJoin(names, ", ");
}

absl::StatusOr<const fb::StructDef*> FindTable(const Tables& tables, const std::string& name) {
  Tables found;
  for (const fb::StructDef* table : tables) {
    if (FullName(*table) == name) return table;
    if (FullName(*table).ends_with("." + name)) found.push_back(table);
  }
  if (found.size() == 1) return found[0];
  return absl::InvalidArgumentError(
      found.empty() ? absl::StrCat("no table is named ", name, "; the tables: ", ListNames(tables))
                    : absl::StrCat(name, " could be any of ", ListNames(found)));
}

absl::StatusOr<Tables> SelectEntities(const SchemaFile& file,
                                      const std::vector<std::string>& names) {
  const std::string& path = file.files()[0];
  Tables tables;
  Tables chosen;
  for (const fb::StructDef* object : file.parser().structs_.vec) {
    if (!object->fixed) tables.push_back(object);
    if (!names.empty() || object->attributes.Lookup("entity") == nullptr) continue;
    if (object->fixed) return file.ErrorAt(*object, "", "an entity must be a table, not a struct");
    chosen.push_back(object);
  }
  for (const std::string& name : names) {
    const auto table = FindTable(tables, name);
    if (!table.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(path, ": ", table.status().message()));
    }
    if (std::ranges::find(chosen, *table) == chosen.end()) chosen.push_back(*table);
  }
  if (!chosen.empty()) return chosen;
  if (const fb::StructDef* root = file.parser().root_struct_def_) return Tables{root};
  return absl::InvalidArgumentError(absl::StrCat(
      path, ": no entity type: name a table with --type, mark one (entity), or add a root_type; ",
      "the tables: ", ListNames(tables)));
}

// A table that is the root of an included file keeps that file's identifier, so that it has one
// descriptor whichever file it is reached from.
std::string IdentifierOf(const SchemaFile& file, const fb::StructDef& table,
                         std::vector<std::string> include_dirs) {
  if (file.parser().root_struct_def_ == &table) return file.parser().file_identifier_;
  if (table.file == file.files()[0]) return "";
  include_dirs.push_back(fb::StripFileName(file.files()[0]));
  const absl::StatusOr<SchemaFile> own = SchemaFile::Parse(table.file, include_dirs);
  const fb::StructDef* root = own.ok() ? own->parser().root_struct_def_ : nullptr;
  return root != nullptr && FullName(*root) == FullName(table) ? own->parser().file_identifier_
                                                               : "";
}

}  // namespace

absl::StatusOr<ParsedSchema> ParseSchema(const std::string& path,
                                         const std::vector<std::string>& include_dirs,
                                         const std::vector<std::string>& type_names) {
  MB_ASSIGN_OR_RETURN(const SchemaFile file, SchemaFile::Parse(path, include_dirs));
  MB_ASSIGN_OR_RETURN(const Tables tables, SelectEntities(file, type_names));
  ParsedSchema parsed{.files = file.files()};
  for (const fb::StructDef* table : tables) {
    MB_ASSIGN_OR_RETURN(
        TypePtr type,
        Converter(file, parsed).Convert(*table, IdentifierOf(file, *table, include_dirs)));
    parsed.types.push_back(std::move(type));
  }
  return parsed;
}

}  // namespace mirrorbus::schema
