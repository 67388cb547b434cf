// Converts scalars and structs between their plain form, which is FlatBuffers' inline layout, and
// their stored form. Every function here takes one element: it ignores `vector`, `array_length`
// and `optional`. The framing of everything else is in mirrorbus/detail/nested.h.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::schema {

uint32_t ScalarSize(Kind kind);
uint32_t PlainSize(const EntityType& entity, const Type& type);
uint32_t PlainAlignment(const EntityType& entity, const Type& type);
uint32_t StoredSize(const EntityType& entity, const Type& type);

// Whether any plain bytes are their own stored form.
inline bool IsVerbatim(const Type& type) {
  return IsScalar(type.kind) && type.kind != Kind::kBool && !type.quantiser;
}

inline bool IsSingleStruct(const Type& type) { return type.kind == Kind::kStruct && !type.vector; }

// Refuses a plain value of a field of `owner` that its quantiser does not accept.
absl::Status CheckRange(const EntityType& entity, const Composite& owner, const Field& field,
                        const uint8_t* plain);
absl::Status RangeError(const std::string& field, const Quantiser& quantiser, double value);

// Quantises, zeroes padding and makes each bool 0 or 1. Writes StoredSize bytes. It clamps, so call
// CheckRange first on an application's values.
void Pack(const EntityType& entity, const Type& type, const uint8_t* plain, uint8_t* stored);
// Writes PlainSize bytes.
void Unpack(const EntityType& entity, const Type& type, const uint8_t* stored, uint8_t* plain);
// Whether Pack could have written these bytes.
bool IsCanonical(const EntityType& entity, const Type& type, const uint8_t* stored);

// Plain scalars, at any alignment. Signed integers are sign-extended, and a ulong keeps its bits.
int64_t LoadInteger(Kind kind, const uint8_t* plain);
void SaveInteger(Kind kind, int64_t value, uint8_t* plain);
double LoadFloat(Kind kind, const uint8_t* plain);
void SaveFloat(Kind kind, double value, uint8_t* plain);
// The shortest text that reads back the same: "true", "-3", "0.1", "nan".
std::string ScalarText(Kind kind, const uint8_t* plain);

// Refuses bounds that are not finite, not in order, or more than 2^32 steps apart.
absl::StatusOr<Quantiser> MakeQuantiser(double min, double max, double precision,
                                        bool clamp = false);

// Its codes take 10 bits, and a half is a whole number of steps.
inline constexpr double kDefaultQuaternionPrecision = 1.0 / 720;
absl::StatusOr<Quantiser> MakeQuaternionQuantiser(double precision);
// Whether it is a struct of four floats or of four doubles, at any depth.
bool CanBeQuaternion(const EntityType& entity, const Type& type);
inline constexpr char kQuaternionTypeRule[] =
    "a quaternion must be a struct of four floats or of four doubles";

// Appends a field to a nested table, unless it is absent or equal to its default. An absent struct
// is appended with no bytes.
void AppendUnlessDefault(NestedWriter& table, const Field& field, MaybeBytes value);
// A field of a nested table, or else its default; nothing if it is absent. Ask in order of id.
MaybeBytes FindOrDefault(NestedReader& table, const Field& field);

}  // namespace mirrorbus::schema
