#include "schemas/descriptor/layout.h"

#include <algorithm>
#include <bit>
#include <set>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "schemas/descriptor/numbers.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/status_macros.h"

namespace mirrorbus::schema {
namespace {

constexpr size_t kMaxNameBytes = 1024;
constexpr uint16_t kMaxFieldId = 32764;  // The last that a FlatBuffers vtable can hold.
constexpr uint64_t kMaxStructBytes = UINT16_MAX;
constexpr uint32_t kMaxAlignment = 32;
constexpr uint64_t kMaxFixedBytes = uint64_t{1} << 20;  // Over all tables of a type.

absl::Status Bad(const std::string& where, const char* cause) {
  return absl::InvalidArgumentError(absl::StrCat(where, ": ", cause));
}

// Names reach messages and JSON unescaped.
absl::Status CheckName(const std::string& name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; };
  if (!name.empty() && name.size() <= kMaxNameBytes && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("a name must be 1 to 1,024 letters, digits, '_' or '.'");
}

template <class Named>
absl::Status CheckNames(const std::string& owner, const std::vector<Named>& items) {
  std::set<std::string_view> seen;
  for (const Named& item : items) {
    MB_RETURN_IF_ERROR(CheckName(item.name));
    if (!seen.insert(item.name).second) return Bad(owner + "." + item.name, "named twice");
  }
  return absl::OkStatus();
}

template <class Numbered>
bool IdsAscend(const std::vector<Numbered>& items) {
  return std::ranges::adjacent_find(items, std::greater_equal<>(), &Numbered::id) == items.end();
}

bool IsAlignment(uint32_t alignment) {
  return std::has_single_bit(alignment) && alignment <= kMaxAlignment;
}

uint64_t RoundUp(uint64_t size, uint32_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

bool FitsIn(Kind kind, int64_t value) {
  uint8_t plain[8];
  SaveInteger(kind, value, plain);
  return LoadInteger(kind, plain) == value;
}

absl::Status CheckTags(const Composite& composite) {
  const bool is_union = composite.kind == Kind::kUnion;
  if (is_union ? !IsInteger(composite.tag_kind) : composite.tag_kind != Kind::kUint8)
    return Bad(composite.name, "a union's underlying type must be an integer");
  std::set<int64_t> numbers;
  for (const Field& member : composite.fields) {
    const int64_t number = member.member_number();
    if (is_union ? !FitsIn(composite.tag_kind, number) || !numbers.insert(number).second
                 : member.wide_tag != 0)
      return Bad(composite.name + "." + member.name,
                 "its number is taken, or does not fit the union's type");
  }
  return absl::OkStatus();
}

absl::Status CheckEnum(const Enum& definition) {
  MB_RETURN_IF_ERROR(CheckName(definition.name));
  MB_RETURN_IF_ERROR(CheckNames(definition.name, definition.values));
  if (!IsInteger(definition.kind)) return Bad(definition.name, "an enum must be of integers");
  for (const EnumValue& value : definition.values) {
    if (!FitsIn(definition.kind, value.value)) {
      return Bad(definition.name + "." + value.name, "the value does not fit the enum's type");
    }
  }
  return absl::OkStatus();
}

std::vector<Field> ColumnsOf(const std::vector<Field>& fields) {
  std::vector<Field> columns = fields;
  for (const Field& field : fields) {
    if (!field.may_be_absent) continue;
    columns.push_back({.name = field.name,
                       .id = AbsenceColumnId(field.id),
                       .size = 1,
                       .default_value = std::vector<uint8_t>{1}});
  }
  return columns;
}

class Layout {
 public:
  explicit Layout(EntityType& entity) : entity_(entity), heights_(entity.composites.size()) {}

  absl::Status Run() {
    for (const Enum& definition : entity_.enums) MB_RETURN_IF_ERROR(CheckEnum(definition));
    for (const Composite& composite : entity_.composites) MB_RETURN_IF_ERROR(Check(composite));
    for (size_t i = 0; i < entity_.composites.size(); ++i) {
      if (entity_.composites[i].kind == Kind::kStruct) MB_RETURN_IF_ERROR(LayOutStruct(i, 1));
    }
    for (Composite& composite : entity_.composites) {
      if (composite.kind == Kind::kStruct) continue;
      for (Field& field : composite.fields) {
        if (const char* cause = LayOutField(composite, field)) {
          return Bad(composite.name + "." + field.name, cause);
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Check(const Composite& composite) const {
    MB_RETURN_IF_ERROR(CheckName(composite.name));
    MB_RETURN_IF_ERROR(CheckNames(composite.name, composite.fields));
    for (const DeprecatedField& field : composite.deprecated) {
      MB_RETURN_IF_ERROR(CheckName(field.name));
    }
    if (!IsComposite(composite.kind) || composite.kind > Kind::kUnion) {
      return Bad(composite.name, "not a table, a struct or a union");
    }
    if (!IdsAscend(composite.fields) || !IdsAscend(composite.deprecated)) {
      return Bad(composite.name, "fields are not in order of id");
    }
    if (composite.kind != Kind::kTable && !composite.deprecated.empty()) {
      return Bad(composite.name, "only a table has deprecated fields");
    }
    if (composite.kind == Kind::kStruct ? !IsAlignment(composite.alignment)
                                        : composite.alignment != 0) {
      return Bad(composite.name, "bad alignment");
    }
    int previous_id = -1;
    for (const Field& field : composite.fields) {
      const char* cause = TypeFault(field.type);
      if (cause == nullptr) {
        cause = composite.kind == Kind::kTable ? TableFieldFault(field, previous_id)
                                               : MemberFault(composite.kind, field, previous_id);
      }
      if (cause != nullptr) return Bad(composite.name + "." + field.name, cause);
      previous_id = field.id;
    }
    return CheckTags(composite);
  }

  template <class Definition>
  static bool Names(const std::vector<Definition>& definitions, int32_t index, Kind kind) {
    return index >= 0 && static_cast<size_t>(index) < definitions.size() &&
           definitions[index].kind == kind;
  }

  // Each of these gives the cause, or null.
  const char* TypeFault(const Type& type) const {
    if (type.kind > Kind::kUnion) return "unknown kind of type";
    const bool found = IsComposite(type.kind)
                           ? Names(entity_.composites, type.index, type.kind)
                           : type.index == -1 || Names(entity_.enums, type.index, type.kind);
    return found ? nullptr : "its type is not defined";
  }

  const char* TableFieldFault(const Field& field, int previous_id) const {
    const Type& type = field.type;
    if (field.id > kMaxFieldId) return "the id is too large";
    if (type.kind == Kind::kUnion && field.id - 1 == previous_id)
      return "no id is free for its tag";
    if (type.array_length != 0) return "only a struct can hold an array";
    if (type.optional && (!IsScalar(type.kind) || type.vector)) return "only a scalar can be null";
    if (field.may_be_absent && (!IsSingleStruct(type) || field.required))
      return "only a struct that is not required can be marked as absent";
    if (field.alignment != 0 && (!type.vector || !IsAlignment(field.alignment))) {
      return "bad alignment";
    }
    const bool packed = type.vector && HasFixedSize(type.kind);
    if ((field.vector64 && !(field.offset64 && packed)) ||
        (field.offset64 && !packed && (type.vector || type.kind != Kind::kString))) {
      return "only a vector of scalars or structs can be vector64, and only that or a string "
             "offset64";
    }
    if ((field.flexbuffer || field.nested_root != -1) &&
        (!type.vector || type.kind != Kind::kUint8)) {
      return "only [ubyte] can hold a buffer";
    }
    if (field.nested_root != -1 && !Names(entity_.composites, field.nested_root, Kind::kTable)) {
      return "its nested root is not a table";
    }
    return field.hash.empty() || CheckName(field.hash).ok() ? nullptr : "bad name of a hash";
  }

  static const char* MemberFault(Kind owner, const Field& member, int previous_id) {
    const Type& type = member.type;
    if (type.vector || type.optional || type.quantiser || member.required || member.default_value ||
        member.alignment != 0 || member.flexbuffer || member.nested_root != -1 || member.offset64 ||
        member.vector64 || !member.hash.empty() || member.may_be_absent) {
      return "it has what only a table's field can have";
    }
    if (owner == Kind::kStruct) {
      if (member.id != previous_id + 1) return "its id is not its position";
      return HasFixedSize(type.kind) ? nullptr : "a struct holds only scalars and structs";
    }
    if (member.id == 0 || member.id > UINT8_MAX) return "a union's tags are 1 to 255";
    if (IsScalar(type.kind) || type.kind == Kind::kUnion || type.array_length != 0) {
      return "a union holds only tables, structs and strings";
    }
    return nullptr;
  }

  // A cycle shows as too deep a nesting.
  absl::Status LayOutStruct(size_t index, int depth) {
    Composite& layout = entity_.composites[index];
    if (depth + std::max(heights_[index] - 1, 0) > kMaxDepth) {
      return Bad(layout.name, "structs contain themselves, or nest more than 64 deep");
    }
    if (heights_[index] != 0) return absl::OkStatus();
    if (layout.fields.empty()) return Bad(layout.name, "a struct cannot be empty");
    uint64_t size = 0;
    int height = 1;
    bool only_floats = true;
    for (Field& member : layout.fields) {
      uint32_t floats = IsFloat(member.type.kind) ? 1 : 0;
      if (member.type.kind == Kind::kStruct) {
        MB_RETURN_IF_ERROR(LayOutStruct(member.type.index, depth + 1));
        height = std::max(height, heights_[member.type.index] + 1);
        floats = entity_.CompositeOf(member.type).floats;
      }
      const uint32_t alignment = PlainAlignment(entity_, member.type);
      if (alignment > layout.alignment) return Bad(layout.name, "less aligned than a member");
      const uint32_t count = std::max<uint32_t>(member.type.array_length, 1);
      member.offset = static_cast<uint32_t>(RoundUp(size, alignment));
      member.size = PlainSize(entity_, member.type) * count;
      size = uint64_t{member.offset} + member.size;
      if (RoundUp(size, layout.alignment) > kMaxStructBytes) {
        return Bad(layout.name, "a struct can have at most 65,535 bytes");
      }
      only_floats &= floats != 0;
      layout.floats += floats * count;
    }
    layout.size = static_cast<uint32_t>(RoundUp(size, layout.alignment));
    if (!only_floats) layout.floats = 0;
    heights_[index] = height;
    return absl::OkStatus();
  }

  const char* LayOutField(const Composite& owner, Field& field) {
    const Type& type = field.type;
    if (type.is_quaternion() && !CanBeQuaternion(entity_, type)) return kQuaternionTypeRule;
    if (type.quantiser && !IsFloat(type.kind) &&
        (type.kind != Kind::kStruct || entity_.CompositeOf(type).floats == 0)) {
      return "only floats, and structs of nothing but floats, can be quantised";
    }
    if (HasFixedSize(type.kind)) {
      field.storage = type.vector ? Storage::kVector : Storage::kFixed;
      field.size = StoredSize(entity_, type) + (type.optional ? 1 : 0);
    } else {
      field.storage =
          type.kind == Kind::kString && !type.vector ? Storage::kString : Storage::kNested;
    }
    return owner.kind == Kind::kTable ? SettleDefault(field) : nullptr;
  }

  const char* SettleDefault(Field& field) {
    const Type& type = field.type;
    auto& value = field.default_value;
    if (field.storage != Storage::kFixed) {
      const bool allowed =
          !value || field.storage == Storage::kString || (type.vector && value->empty());
      return allowed ? nullptr : "bad default";
    }
    fixed_bytes_ += std::max(field.size, PlainSize(entity_, type));
    if (fixed_bytes_ > kMaxFixedBytes) return "scalars and structs take more than 1 MiB in all";
    if (!HasImpliedDefault(type)) {
      const bool allowed =
          value && value->size() == field.size && IsCanonical(entity_, type, value->data());
      return allowed ? nullptr : "bad default";
    }
    if (value) return "bad default";
    value.emplace(field.size);
    if (!type.optional) {
      const std::vector<uint8_t> zeros(PlainSize(entity_, type));
      Pack(entity_, type, zeros.data(), value->data());
    }
    return nullptr;
  }

  EntityType& entity_;
  std::vector<int> heights_;  // Of each struct that is laid out: 1 if it holds no other.
  uint64_t fixed_bytes_ = 0;
};

}  // namespace

const Field* Composite::FindField(uint16_t id) const {
  const auto field = std::ranges::lower_bound(fields, id, {}, &Field::id);
  return field != fields.end() && field->id == id ? &*field : nullptr;
}

const Field* Composite::FindMember(int64_t number) const {
  const Field* same = FindField(static_cast<uint16_t>(number));
  if (same != nullptr && same->member_number() == number) return same;
  const auto member = std::ranges::find(fields, number, &Field::member_number);
  return member != fields.end() ? &*member : nullptr;
}

const Field* EntityType::KeyOf(const Composite& composite) const {
  if (&composite == composites.data()) return key ? &composite.fields[*key] : nullptr;
  const auto field = std::ranges::find_if(composite.fields, &Field::nested_key);
  return field != composite.fields.end() ? &*field : nullptr;
}

absl::Status CheckAndLayOut(EntityType& entity) {
  if (entity.composites.empty() || entity.composites[0].kind != Kind::kTable) {
    return absl::InvalidArgumentError("an entity must be a table");
  }
  if (std::max(entity.composites.size(), entity.enums.size()) > kMaxDefinitions) {
    return absl::InvalidArgumentError("an entity can reach at most 4,096 types");
  }
  MB_RETURN_IF_ERROR(Layout(entity).Run());
  entity.name = entity.composites[0].name;
  entity.fields = entity.composites[0].fields;
  entity.columns = ColumnsOf(entity.fields);
  for (Field& column : entity.columns) column.number_sizes = NumberSizes(entity, column);
  if (!entity.file_identifier.empty() && entity.file_identifier.size() != 4) {
    return Bad(entity.name, "a file identifier has four bytes");
  }
  if (!entity.key) return absl::OkStatus();
  if (*entity.key >= entity.fields.size()) return Bad(entity.name, "the key is not a field");
  const Field& key = entity.fields[*entity.key];
  if (key.type.kind > Kind::kStruct || key.may_be_absent || key.type.vector || key.type.optional ||
      key.type.quantiser) {
    return Bad(
        entity.name + "." + key.name,
        "a key must be a string, or a scalar or a struct that is neither optional nor quantised");
  }
  return absl::OkStatus();
}

}  // namespace mirrorbus::schema
