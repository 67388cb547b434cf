// What a process knows about an entity type, whether it came from a .fbs file or from the network.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/detail/nested.h"
#include "mirrorbus/detail/quantiser.h"

namespace mirrorbus::schema {

// How the store holds a field. All but kFixed may be absent, which differs from empty.
enum class Storage : uint8_t {
  kFixed,   // Always `size` bytes: scalars, enums and structs, optional or quantised ones too.
  kString,  // The string's bytes.
  kVector,  // Packed elements of `size` bytes each.
  kNested,  // Anything else, in the nested encoding.
};

enum class Kind : uint8_t {
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat,
  kDouble,
  kString,
  kStruct,
  kTable,
  kUnion,
};

constexpr bool IsScalar(Kind kind) { return kind <= Kind::kDouble; }
constexpr bool IsInteger(Kind kind) { return kind >= Kind::kInt8 && kind <= Kind::kUint64; }
constexpr bool IsFloat(Kind kind) { return kind == Kind::kFloat || kind == Kind::kDouble; }
constexpr bool IsSigned(Kind kind) { return IsInteger(kind) && static_cast<int>(kind) % 2 == 1; }
constexpr bool IsComposite(Kind kind) { return kind >= Kind::kStruct; }
// Scalars and structs.
constexpr bool HasFixedSize(Kind kind) { return IsScalar(kind) || kind == Kind::kStruct; }

// For a vector or an array, `kind`, `index` and `quantiser` describe the elements.
struct Type {
  Kind kind = Kind::kBool;
  // Into `composites` for a struct, table or union; into `enums` for an integer of an enum.
  int32_t index = -1;
  bool vector = false;        // Only in a table.
  uint16_t array_length = 0;  // Only in a struct.
  // A scalar `= null`. It is stored as the byte 1 and then the value, or as all zeros.
  bool optional = false;
  // Only in a table, on floats and on structs of nothing but floats. A quaternion has one too.
  std::optional<Quantiser> quantiser;

  bool is_enum() const { return IsInteger(kind) && index >= 0; }
  bool is_quaternion() const { return quantiser && quantiser->is_quaternion(); }
};

// A field of a table or a struct, or a member of a union.
struct Field {
  std::string name;
  // In a struct the member's position, and in a union its tag. A union field has the id of its
  // value; in a FlatBuffer the tag takes the id before.
  uint16_t id = 0;
  Storage storage = Storage::kFixed;
  uint32_t size = 0;
  // The stored form of the default: `size` bytes for kFixed, otherwise absent unless declared.
  std::optional<std::vector<uint8_t>> default_value;

  Type type;
  bool required = false;    // String keys are, too. Data from another version may still lack it.
  uint32_t offset = 0;      // In a struct.
  bool nested_key = false;  // The key of a struct, or of a table other than the entity's own.
  // A struct in a table that has no value when it is absent. Any other kFixed field always has one.
  bool may_be_absent = false;
  std::vector<uint8_t> number_sizes;  // In `EntityType::columns`: as NumberSizes gives them.

  // Attributes that matter only to JSON and to ordinary FlatBuffers.
  uint8_t alignment = 0;     // (force_align) on a vector.
  int32_t nested_root = -1;  // (nested_flatbuffer): a table in `composites`.
  bool flexbuffer = false;
  std::string hash;
  bool offset64 = false;
  bool vector64 = false;  // It comes with `offset64`.
  int64_t wide_tag = 0;   // A union member's number in the schema, if that is not from 1 to 255.
  // (entity_ref) on a ulong: the full name of the table whose ids it holds. Only generators use it.
  std::string entity_ref;

  int64_t member_number() const { return wide_tag != 0 ? wide_tag : id; }
};

// The id of the column that says whether one of the entity's own structs is absent.
constexpr uint16_t AbsenceColumnId(uint16_t field_id) { return field_id | 0x8000; }

struct DeprecatedField {
  std::string name;
  uint16_t id = 0;
};

// A table, a struct or a union.
struct Composite {
  std::string name;  // With its namespace.
  Kind kind = Kind::kTable;
  std::vector<Field> fields;  // In order of id. A union's NONE is not among them.
  // In order of id. In a merged type, one of these ids may also be in `fields`.
  std::vector<DeprecatedField> deprecated;

  // Of a struct, in FlatBuffers' layout.
  uint32_t size = 0;
  uint32_t alignment = 0;
  uint32_t floats = 0;  // How many, if it holds nothing else.

  Kind tag_kind = Kind::kUint8;  // A union's underlying type.

  const Field* FindField(uint16_t id) const;
  // Of a union, by its number in the schema and in FlatBuffers.
  const Field* FindMember(int64_t number) const;
};

struct EnumValue {
  std::string name;
  int64_t value = 0;  // For bit flags the mask. A ulong keeps its bits.
};

struct Enum {
  std::string name;  // With its namespace.
  Kind kind = Kind::kInt32;
  bool bit_flags = false;
  std::vector<EnumValue> values;
};

struct EntityType {
  std::string name;           // With its namespace: "game.Player".
  std::vector<Field> fields;  // The fields that hold a value, in order of id.
  std::optional<size_t> key;  // An index into `fields`.
  // What a store holds and frames carry, in order of id: `fields`, and then a bool for each of them
  // that `may_be_absent`.
  std::vector<Field> columns;
  // The canonical bytes that ReadDescriptor turns into this type.
  std::vector<uint8_t> descriptor;

  // Every type that the entity reaches. The first is its own table, with the same `fields`.
  std::vector<Composite> composites;
  std::vector<Enum> enums;
  std::string file_identifier;  // Empty, or four bytes.
  bool compressible = true;  // Frames may compress its values. The descriptor does not carry this.

  const Composite& CompositeOf(const Type& type) const { return composites[type.index]; }
  const Enum& EnumOf(const Type& type) const { return enums[type.index]; }
  // Of one of `composites`. Null if it has none.
  const Field* KeyOf(const Composite& composite) const;
};

using TypePtr = std::shared_ptr<const EntityType>;

// Checks untrusted bytes, at any alignment.
absl::StatusOr<TypePtr> ReadDescriptor(std::span<const uint8_t> descriptor);

// Finishes a type of which only `composites`, `enums`, `key` and `file_identifier` are filled in.
// Sizes, offsets, storage, and the defaults of structs and optional scalars are worked out.
absl::StatusOr<TypePtr> BuildType(const EntityType& draft);

// As a schema would have it: "hp:ushort = 100 (id: 2)".
std::string Describe(const EntityType& entity, const Field& field);
// "[game.Vec3]".
std::string Describe(const EntityType& entity, const Type& type);

// Whether programs built with the two types can read each other. An error names the type, each
// field at fault and both of its definitions.
absl::Status CheckCompatible(const EntityType& ours, const EntityType& theirs);

// `ours`, plus whatever only `theirs` holds, so that values of both fit. Needs CheckCompatible.
absl::StatusOr<TypePtr> MergeTypes(const EntityType& ours, const EntityType& theirs);

// Checks an untrusted value of a kNested field, within bounds and to a limited depth.
absl::Status CheckNested(const EntityType& type, const Field& field, std::span<const uint8_t> value,
                         int max_depth = INT32_MAX);

}  // namespace mirrorbus::schema
