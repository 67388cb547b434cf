// From JSON to the stored form.
#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/json/json_bytes.h"
#include "bindings/cli/json/json_number.h"
#include "flatbuffers/hash.h"
#include "lib/values/flatbuffer.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

using schema::Composite;
using schema::Field;
using schema::Kind;
using schema::Type;
using Buffer = std::vector<uint8_t>;

constexpr std::string_view kTagSuffix = "_type";
constexpr size_t kMaxNamesShown = 12;

absl::Status Invalid(const std::string& cause) { return absl::InvalidArgumentError(cause); }

template <class Named>
std::string Names(const std::vector<Named>& all) {
  std::string names;
  for (size_t i = 0; i < std::min(all.size(), kMaxNamesShown); ++i) {
    absl::StrAppend(&names, i == 0 ? "" : ", ", all[i].name);
  }
  return all.size() > kMaxNamesShown ? names + ", ..." : names;
}

template <class Named>
const Named* FindNamed(const std::vector<Named>& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Named::name);
  return found == all.end() ? nullptr : &*found;
}

// Whether a string holds a name, and not a number in quotes.
bool IsName(Json value) {
  return value.Is(Json::kString) && value.text().find_first_of("-0123456789") != 0;
}

absl::StatusOr<uint64_t> ReadEnumName(const schema::Enum& type, Json value) {
  uint64_t bits = 0;
  size_t count = 0;
  for (const absl::string_view name : absl::StrSplit(Absl(value.text()), ' ', absl::SkipEmpty())) {
    const schema::EnumValue* named = FindNamed(type.values, {name.data(), name.size()});
    if (named == nullptr) {
      return Expected(absl::StrCat("a ", type.name, " (", Names(type.values), ")"), value);
    }
    bits |= named->value;
    ++count;
  }
  if (count != 1 && !type.bit_flags) return Expected("one name of " + type.name, value);
  return bits;
}

absl::StatusOr<uint64_t> Hash(const Field& field, Json value) {
  const std::string text(value.text());
  const char* name = field.hash.c_str();
  if (const auto hash = flatbuffers::FindHashFunction16(name)) return hash(text.c_str());
  if (const auto hash = flatbuffers::FindHashFunction32(name)) return hash(text.c_str());
  if (const auto hash = flatbuffers::FindHashFunction64(name)) return hash(text.c_str());
  return Invalid("there is no hash function " + Quoted(field.hash));
}

absl::Status CheckQuantised(const schema::Quantiser& quantiser, Kind kind, double number,
                            Json value) {
  if (kind == Kind::kFloat ? quantiser.Accepts(static_cast<float>(number))
                           : quantiser.Accepts(number))
    return absl::OkStatus();
  if (quantiser.is_quaternion()) {
    return absl::OutOfRangeError(value.Describe() +
                                 " is out of range (a quaternion must be finite)");
  }
  return absl::OutOfRangeError(absl::StrCat(value.Describe(), " is out of range (", quantiser.min(),
                                            " to ", quantiser.max(), ")"));
}

// What an object gives for one field.
struct GivenField {
  std::optional<Json> value;
  std::optional<Json> tag;  // A union's NAME_type.
};
using Givens = absl::InlinedVector<GivenField, 8>;

class EntityJsonReader {
 public:
  explicit EntityJsonReader(const schema::EntityType& entity) : entity_(entity) {}

  absl::Status Entity(Json object, FieldsGiven fields, detail::Record& record) {
    return Located(
        EachField(entity_.composites[0], object, fields,
                  [&](size_t index, schema::MaybeBytes value) { record.Set(index, value); }));
  }

  absl::Status Key(Json key, detail::Record& record) {
    const Field& field = entity_.fields[*entity_.key];
    path_.push_back({field.name});
    Buffer stored;
    MB_RETURN_IF_ERROR(Located(Value(field, key, stored)));
    record.Set(*entity_.key, schema::Bytes(stored));
    return absl::OkStatus();
  }

 private:
  // A field's name, or else an index. A failure leaves the path pointing at its cause.
  struct PathStep {
    std::string_view name;
    size_t index = 0;
  };

  absl::Status Located(const absl::Status& status) const {
    if (status.ok() || path_.empty()) return status;
    std::string path;
    for (const PathStep& step : path_) {
      if (step.name.empty()) {
        absl::StrAppend(&path, "[", step.index, "]");
      } else {
        absl::StrAppend(&path, path.empty() ? "field " : ".", Absl(step.name));
      }
    }
    return In(path, status);
  }

  absl::Status EachElement(Json array, absl::FunctionRef<absl::Status(Json, size_t)> read) {
    if (!array.Is(Json::kArray)) return Expected("an array", array);
    path_.emplace_back();
    for (const Json element : array) {
      MB_RETURN_IF_ERROR(read(element, path_.back().index));
      ++path_.back().index;
    }
    path_.pop_back();
    return absl::OkStatus();
  }

  // Sorts an object's members by field.
  static absl::StatusOr<Givens> Match(const Composite& type, Json object) {
    if (!object.Is(Json::kObject)) return Expected("an object for " + type.name, object);
    const size_t count = type.fields.size();
    Givens givens(count);
    size_t at = 0;  // Members mostly come in order, so the search goes on from the last one.
    for (const Json member : object) {
      std::string_view name = member.key();
      const auto seek = [&] {
        for (size_t tried = 0; tried < count; ++tried, at = (at + 1) % count) {
          if (type.fields[at].name == name) return true;
        }
        return false;
      };
      if (seek()) {
        givens[at].value = member;
        continue;
      }
      if (name.ends_with(kTagSuffix)) name.remove_suffix(kTagSuffix.size());
      if (seek() && type.fields[at].type.kind == Kind::kUnion) {
        givens[at].tag = member;
        continue;
      }
      const std::string field = "field " + Quoted(member.key());
      if (FindNamed(type.deprecated, name))
        return Invalid(field + " is deprecated in " + type.name);
      return Invalid(
          absl::StrCat("unknown ", field, " in ", type.name, ", which has: ", Names(type.fields)));
    }
    return givens;
  }

  // Gives the stored form of each field that the object names, in order. Null is the default,
  // but makes a struct absent, as leaving it out of a whole table does.
  absl::Status EachField(const Composite& table, Json object, FieldsGiven fields,
                         absl::FunctionRef<void(size_t, schema::MaybeBytes)> take) {
    if (++depth_ > schema::kMaxDepth) {
      return Invalid(absl::StrCat("tables nest more than ", schema::kMaxDepth, " deep"));
    }
    MB_ASSIGN_OR_RETURN(const Givens givens, Match(table, object));
    Buffer stored;
    for (size_t index = 0; index < givens.size(); ++index) {
      const Field& field = table.fields[index];
      const GivenField& given = givens[index];
      const bool named = given.value || given.tag;
      if (!named && !((field.required || field.may_be_absent) && fields == FieldsGiven::kAll))
        continue;
      path_.push_back({field.name});
      stored.clear();
      MB_ASSIGN_OR_RETURN(const bool present, Optional(field, given, stored));
      if (!present && field.required) return Invalid("it is required");
      const schema::MaybeBytes fallback =
          field.may_be_absent ? std::nullopt : schema::MaybeBytes(field.default_value);
      take(index, present ? schema::MaybeBytes(stored) : fallback);
      path_.pop_back();
    }
    --depth_;
    return absl::OkStatus();
  }

  // False if the field has no value.
  absl::StatusOr<bool> Optional(const Field& field, GivenField given, Buffer& out) {
    for (std::optional<Json>* part : {&given.value, &given.tag}) {
      if (*part && (*part)->Is(Json::kNull)) part->reset();
    }
    if (!given.value && !given.tag) return false;
    if (field.type.kind != Kind::kUnion) {
      MB_RETURN_IF_ERROR(Value(field, *given.value, out));
      return true;
    }
    if (!given.tag) return Invalid(absl::StrCat("a union needs \"", field.name, "_type\" too"));
    const Composite& type = entity_.CompositeOf(field.type);
    if (field.type.vector) {
      MB_RETURN_IF_ERROR(Unions(type, *given.tag, given.value, out));
      return true;
    }
    MB_RETURN_IF_ERROR(Union(type, *given.tag, given.value, out));
    return !out.empty();
  }

  // NONE appends nothing.
  absl::Status Union(const Composite& type, Json tag, std::optional<Json> value, Buffer& out) {
    uint64_t number = 0;
    if (!IsName(tag) && type.tag_kind != Kind::kUint8) {
      // A member that we do not know is given by its tag, as it was written.
      MB_ASSIGN_OR_RETURN(const uint64_t bits, ReadInteger(tag, INT64_MIN, UINT64_MAX));
      const Field* member = type.FindMember(static_cast<int64_t>(bits));
      number = member != nullptr ? member->id : bits;
      if (member == nullptr && (bits > UINT8_MAX || type.FindField(bits) != nullptr))
        return Invalid(absl::StrCat(type.name, " has no member ", tag.Describe()));
    } else if (!IsName(tag)) {
      MB_ASSIGN_OR_RETURN(number, ReadInteger(tag, 0, UINT8_MAX));
    } else if (const Field* named = FindNamed(type.fields, tag.text())) {
      number = named->id;
    } else if (tag.text() != "NONE") {
      return Expected(absl::StrCat("a member of ", type.name, " (", Names(type.fields), ")"), tag);
    }
    const bool has_value = value && !value->Is(Json::kNull);
    if (number == 0) return has_value ? Invalid("NONE takes no value") : absl::OkStatus();
    if (!has_value) return Invalid("there is no value for the type " + tag.Describe());
    out.push_back(number);
    if (const Field* member = type.FindField(number)) return Value(*member, *value, out);
    if (IsRawBytes(*value)) return ReadRawBytes(*value, out);
    return Invalid(absl::StrCat(type.name, " has no member ", number));
  }

  absl::Status Unions(const Composite& type, Json tags, std::optional<Json> values, Buffer& out) {
    if (!tags.Is(Json::kArray)) return Expected("an array of types", tags);
    if (!values || (values->Is(Json::kArray) && values->size() != tags.size())) {
      return Invalid(absl::StrCat("expected ", tags.size(), " values, one for each type"));
    }
    schema::NestedWriter writer(out);
    Json tag = tags.begin();
    return EachElement(*values, [&](Json value, size_t /*index*/) {
      const size_t mark = writer.BeginElement();
      MB_RETURN_IF_ERROR(Union(type, tag, value, out));
      writer.End(mark);
      ++tag;
      return absl::OkStatus();
    });
  }

  // Appends a field of any type but a union.
  absl::Status Value(const Field& field, Json value, Buffer& out) {
    if (field.flexbuffer) return ReadFlexBuffer(value, out);
    if (field.nested_root >= 0 && value.Is(Json::kObject)) {
      return IsRawBytes(value) ? ReadRawBytes(value, out) : FlatBuffer(field, value, out);
    }
    if (field.type.optional) out.push_back(1);
    if (!field.type.vector) return Element(field, value, out);
    schema::NestedWriter writer(out);
    return EachElement(value, [&](Json element, size_t /*index*/) {
      if (field.storage == schema::Storage::kVector) return Element(field, element, out);
      const size_t mark = writer.BeginElement();
      MB_RETURN_IF_ERROR(Element(field, element, out));
      writer.End(mark);
      return absl::OkStatus();
    });
  }

  absl::Status Element(const Field& field, Json value, Buffer& out) {
    const Type& type = field.type;
    if (type.kind == Kind::kString) return ReadString(value, out);
    if (type.kind == Kind::kTable) return Table(entity_.CompositeOf(type), value, out);
    absl::InlinedVector<uint8_t, 64> plain(schema::PlainSize(entity_, type));
    MB_RETURN_IF_ERROR(Plain(field, type.quantiser, value, plain.data()));
    uint8_t* stored = schema::NestedWriter(out).Room(schema::StoredSize(entity_, type));
    schema::Pack(entity_, type, plain.data(), stored);
    return absl::OkStatus();
  }

  absl::Status Table(const Composite& table, Json object, Buffer& out) {
    schema::NestedWriter writer(out);
    return EachField(table, object, FieldsGiven::kAll, [&](size_t index, schema::MaybeBytes value) {
      schema::AppendUnlessDefault(writer, table.fields[index], value);
    });
  }

  absl::Status FlatBuffer(const Field& field, Json object, Buffer& out) {
    const int outer_depth = std::exchange(depth_, 0);
    Buffer nested;
    MB_RETURN_IF_ERROR(Table(entity_.composites[field.nested_root], object, nested));
    depth_ = outer_depth;
    MB_ASSIGN_OR_RETURN(const Buffer built,
                        values::NestedToFlatBuffer(entity_, field.nested_root, nested));
    out.insert(out.end(), built.begin(), built.end());
    return absl::OkStatus();
  }

  // One scalar or struct, in FlatBuffers' layout. `quantiser` is that of the table's field.
  absl::Status Plain(const Field& field, const std::optional<schema::Quantiser>& quantiser,
                     Json value, uint8_t* plain) {
    const Kind kind = field.type.kind;
    if (kind == Kind::kStruct) {
      return Struct(entity_.CompositeOf(field.type), quantiser, value, plain);
    }
    if (!schema::IsFloat(kind)) {
      MB_ASSIGN_OR_RETURN(const uint64_t bits, Integer(field, value));
      schema::SaveInteger(kind, static_cast<int64_t>(bits), plain);
      return absl::OkStatus();
    }
    MB_ASSIGN_OR_RETURN(const double number, kind == Kind::kFloat
                                                 ? absl::StatusOr<double>(ReadFloat(value))
                                                 : ReadDouble(value));
    schema::SaveFloat(kind, number, plain);
    return quantiser ? CheckQuantised(*quantiser, kind, number, value) : absl::OkStatus();
  }

  absl::Status Struct(const Composite& type, const std::optional<schema::Quantiser>& quantiser,
                      Json object, uint8_t* plain) {
    MB_ASSIGN_OR_RETURN(const Givens givens, Match(type, object));
    for (size_t index = 0; index < givens.size(); ++index) {
      const Field& member = type.fields[index];
      const std::optional<Json>& value = givens[index].value;
      const size_t length = member.type.array_length;
      const auto read = [&](Json element, size_t at) {
        const size_t offset = member.offset + at * schema::PlainSize(entity_, member.type);
        return Plain(member, quantiser, element, plain + offset);
      };
      path_.push_back({member.name});
      if (!value) return Invalid("it is missing, and a struct needs all its fields");
      if (length > 0 && value->Is(Json::kArray) && value->size() != length) {
        return Invalid(absl::StrCat("expected ", length, " elements, not ", value->size()));
      }
      MB_RETURN_IF_ERROR(length > 0 ? EachElement(*value, read) : read(*value, 0));
      path_.pop_back();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Integer(const Field& field, Json value) const {
    const Type& type = field.type;
    if (type.kind == Kind::kBool) {
      if (value.text() == "true" || value.text() == "1") return 1;
      if (value.text() == "false" || value.text() == "0") return 0;
      return Expected("true or false", value);
    }
    if (!field.hash.empty() && value.Is(Json::kString)) return Hash(field, value);
    if (type.is_enum() && IsName(value)) return ReadEnumName(entity_.EnumOf(type), value);
    const uint64_t max = UINT64_MAX >> (64 - 8 * schema::ScalarSize(type.kind));
    if (!schema::IsSigned(type.kind)) return ReadInteger(value, 0, max);
    return ReadInteger(value, -static_cast<int64_t>(max / 2) - 1, max / 2);
  }

  const schema::EntityType& entity_;
  absl::InlinedVector<PathStep, 8> path_;
  int depth_ = 0;
};

}  // namespace

absl::Status ReadEntity(const schema::EntityType& type, Json object, FieldsGiven fields,
                        detail::Record& record) {
  return EntityJsonReader(type).Entity(object, fields, record);
}

absl::Status ReadKey(const schema::EntityType& type, Json key, detail::Record& record) {
  return EntityJsonReader(type).Key(key, record);
}

}  // namespace mirrorbus::cli
