#include "schemas/descriptor/stored_form.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "mirrorbus/detail/quaternion.h"

namespace mirrorbus::schema {
namespace {

// Calls visit(kind, offset) for each scalar of a plain value, in order.
template <class Visit>
void ForEachScalar(const EntityType& entity, const Type& type, uint32_t offset,
                   const Visit& visit) {
  if (type.kind != Kind::kStruct) return visit(type.kind, offset);
  for (const Field& member : entity.CompositeOf(type).fields) {
    const uint32_t stride = PlainSize(entity, member.type);
    for (uint32_t at = 0; at < member.size; at += stride) {
      ForEachScalar(entity, member.type, offset + member.offset + at, visit);
    }
  }
}

uint32_t LoadCode(const Quantiser& quantiser, const uint8_t* stored) {
  uint32_t code = 0;
  std::memcpy(&code, stored, quantiser.size());
  return code;
}

void CopyScalars(const EntityType& entity, const Type& type, const uint8_t* from, uint8_t* to) {
  std::memset(to, 0, PlainSize(entity, type));
  ForEachScalar(entity, type, 0, [&](Kind kind, uint32_t offset) {
    if (kind == Kind::kBool) {
      to[offset] = from[offset] != 0 ? 1 : 0;
    } else {
      std::memcpy(to + offset, from + offset, ScalarSize(kind));
    }
  });
}

bool IsCanonicalQuaternion(const Quantiser& quantiser, const uint8_t* stored) {
  std::array<uint8_t, 1 + 3 * sizeof(uint32_t)> again{};
  PackQuaternion(quantiser, UnpackQuaternion(quantiser, stored), again.data());
  return std::equal(stored, stored + QuaternionSize(quantiser), again.begin());
}

template <class Number>
std::string NumberText(Number number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace

uint32_t ScalarSize(Kind kind) {
  static constexpr std::array<uint8_t, 11> kSizes = {1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
  return kSizes[static_cast<size_t>(kind)];
}

uint32_t PlainSize(const EntityType& entity, const Type& type) {
  return type.kind == Kind::kStruct ? entity.CompositeOf(type).size : ScalarSize(type.kind);
}

uint32_t PlainAlignment(const EntityType& entity, const Type& type) {
  return type.kind == Kind::kStruct ? entity.CompositeOf(type).alignment : ScalarSize(type.kind);
}

uint32_t StoredSize(const EntityType& entity, const Type& type) {
  if (!type.quantiser) return PlainSize(entity, type);
  if (type.is_quaternion()) return QuaternionSize(*type.quantiser);
  const uint32_t floats = type.kind == Kind::kStruct ? entity.CompositeOf(type).floats : 1;
  return floats * type.quantiser->size();
}

absl::Status CheckRange(const EntityType& entity, const Composite& owner, const Field& field,
                        const uint8_t* plain) {
  absl::Status status;
  if (!field.type.quantiser) return status;
  const Quantiser& quantiser = *field.type.quantiser;
  ForEachScalar(entity, field.type, 0, [&](Kind kind, uint32_t offset) {
    const double value = LoadFloat(kind, plain + offset);
    if (kind == Kind::kFloat ? !quantiser.Accepts(static_cast<float>(value))
                             : !quantiser.Accepts(value))
      status.Update(RangeError(owner.name + "." + field.name, quantiser, value));
  });
  return status;
}

absl::Status RangeError(const std::string& field, const Quantiser& quantiser, double value) {
  // A float would show digits that its writer never typed.
  const auto narrow = static_cast<float>(value);
  const std::string text = std::isnan(value) ? "nan"
                           : narrow == value ? NumberText(narrow)
                                             : NumberText(value);
  if (quantiser.is_quaternion()) {
    return absl::OutOfRangeError(absl::StrCat("field ", field, ": ", text,
                                              " is out of range (a quaternion must be finite)"));
  }
  return absl::OutOfRangeError(absl::StrCat("field ", field, ": ", text, " is out of range (",
                                            NumberText(quantiser.min()), " to ",
                                            NumberText(quantiser.max()), ")"));
}

void Pack(const EntityType& entity, const Type& type, const uint8_t* plain, uint8_t* stored) {
  if (!type.quantiser) return CopyScalars(entity, type, plain, stored);
  if (type.is_quaternion()) {
    QuaternionComponents value{};
    size_t next = 0;
    ForEachScalar(entity, type, 0, [&](Kind kind, uint32_t offset) {
      value[next++] = LoadFloat(kind, plain + offset);
    });
    return PackQuaternion(*type.quantiser, value, stored);
  }
  ForEachScalar(entity, type, 0, [&](Kind kind, uint32_t offset) {
    const uint32_t code = type.quantiser->Encode(LoadFloat(kind, plain + offset));
    std::memcpy(stored, &code, type.quantiser->size());
    stored += type.quantiser->size();
  });
}

void Unpack(const EntityType& entity, const Type& type, const uint8_t* stored, uint8_t* plain) {
  if (!type.quantiser) return CopyScalars(entity, type, stored, plain);
  std::memset(plain, 0, PlainSize(entity, type));
  if (type.is_quaternion()) {
    const QuaternionComponents value = UnpackQuaternion(*type.quantiser, stored);
    size_t next = 0;
    return ForEachScalar(entity, type, 0, [&](Kind kind, uint32_t offset) {
      SaveFloat(kind, value[next++], plain + offset);
    });
  }
  ForEachScalar(entity, type, 0, [&](Kind kind, uint32_t offset) {
    SaveFloat(kind, type.quantiser->Decode(LoadCode(*type.quantiser, stored)), plain + offset);
    stored += type.quantiser->size();
  });
}

bool IsCanonical(const EntityType& entity, const Type& type, const uint8_t* stored) {
  if (type.is_quaternion()) return IsCanonicalQuaternion(*type.quantiser, stored);
  const uint32_t size = StoredSize(entity, type);
  if (type.quantiser) {
    for (uint32_t at = 0; at < size; at += type.quantiser->size()) {
      if (LoadCode(*type.quantiser, stored + at) > type.quantiser->max_code()) return false;
    }
    return true;
  }
  bool canonical = true;
  uint32_t checked = 0;
  const auto check_padding = [&](uint32_t end) {
    for (; checked < end; ++checked) canonical &= stored[checked] == 0;
  };
  ForEachScalar(entity, type, 0, [&](Kind kind, uint32_t offset) {
    check_padding(offset);
    canonical &= kind != Kind::kBool || stored[offset] <= 1;
    checked += ScalarSize(kind);
  });
  check_padding(size);
  return canonical;
}

int64_t LoadInteger(Kind kind, const uint8_t* plain) {
  int64_t value = 0;
  std::memcpy(&value, plain, ScalarSize(kind));
  const uint32_t unused = 64 - 8 * ScalarSize(kind);
  return IsSigned(kind) ? value << unused >> unused : value;
}

void SaveInteger(Kind kind, int64_t value, uint8_t* plain) {
  std::memcpy(plain, &value, ScalarSize(kind));
}

double LoadFloat(Kind kind, const uint8_t* plain) {
  if (kind == Kind::kFloat)
    return std::bit_cast<float>(static_cast<int32_t>(LoadInteger(kind, plain)));
  return std::bit_cast<double>(LoadInteger(kind, plain));
}

void SaveFloat(Kind kind, double value, uint8_t* plain) {
  SaveInteger(kind,
              kind == Kind::kFloat ? std::bit_cast<int32_t>(static_cast<float>(value))
                                   : std::bit_cast<int64_t>(value),
              plain);
}

std::string ScalarText(Kind kind, const uint8_t* plain) {
  if (kind == Kind::kBool) return *plain != 0 ? "true" : "false";
  if (IsSigned(kind)) return NumberText(LoadInteger(kind, plain));
  if (IsInteger(kind)) return NumberText(static_cast<uint64_t>(LoadInteger(kind, plain)));
  const double value = LoadFloat(kind, plain);
  if (std::isnan(value)) return "nan";
  return kind == Kind::kFloat ? NumberText(static_cast<float>(value)) : NumberText(value);
}

absl::StatusOr<Quantiser> MakeQuantiser(double min, double max, double precision, bool clamp) {
  const auto refuse = [&](const char* cause) {
    return absl::InvalidArgumentError(
        absl::StrCat("(min: ", min, ", max: ", max, ", precision: ", precision, "): ", cause));
  };
  if (!std::isfinite(min) || !std::isfinite(max) || min >= max) {
    return refuse("min must be less than max, and both finite");
  }
  if (!std::isnormal(precision) || precision < 0 || !std::isnormal(1 / precision)) {
    return refuse("precision must be a finite number above 0");
  }
  // Beyond this a double cannot tell half a step.
  if (std::max(-min, max) / precision > 0x1p48)
    return refuse("precision is too fine for the range");
  const Quantiser quantiser(min, max, precision, clamp);
  if (quantiser.max_code() == 0) return refuse("precision is wider than the range");
  if (quantiser.max_code() > UINT32_MAX) return refuse("the range has more than 2^32 steps");
  return quantiser;
}

absl::StatusOr<Quantiser> MakeQuaternionQuantiser(double precision) {
  // Any finer, and a float that was read could be written back as another code.
  if (precision >= 1e-6 && precision <= 0.1) return Quantiser::ForQuaternion(precision);
  return absl::InvalidArgumentError(
      absl::StrCat("a quaternion's precision must be from 0.000001 to 0.1, not ", precision));
}

bool CanBeQuaternion(const EntityType& entity, const Type& type) {
  if (type.kind != Kind::kStruct || entity.CompositeOf(type).floats != 4) return false;
  int doubles = 0;
  ForEachScalar(entity, type, 0,
                [&](Kind kind, uint32_t /*offset*/) { doubles += kind == Kind::kDouble ? 1 : 0; });
  return doubles == 0 || doubles == 4;
}

void AppendUnlessDefault(NestedWriter& table, const Field& field, MaybeBytes value) {
  if (!value && field.may_be_absent) return table.AppendField(field.id, {});
  if (!value || (field.default_value && std::ranges::equal(*value, *field.default_value))) return;
  table.AppendField(field.id, *value);
}

MaybeBytes FindOrDefault(NestedReader& table, const Field& field) {
  const MaybeBytes value = table.Find(field.id);
  if (value && !(value->empty() && IsSingleStruct(field.type))) return value;
  if (value && field.may_be_absent) return std::nullopt;
  return field.default_value ? MaybeBytes(*field.default_value) : std::nullopt;
}

}  // namespace mirrorbus::schema
