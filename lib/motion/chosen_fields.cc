#include "lib/motion/chosen_fields.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/motion/blend.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/status_macros.h"

namespace mirrorbus::motion {
namespace {

using detail::Bytes;
using detail::MaybeBytes;
using schema::Kind;

constexpr uint32_t kNoValue = UINT32_MAX;
constexpr Duration kMostExtrapolation = std::chrono::seconds(1);

// Reads the first field, and removes it from `rest`.
MaybeBytes TakeField(Bytes& rest) {
  const auto size = detail::Load<uint32_t>(rest.data());
  rest = rest.subspan(sizeof size);
  if (size == kNoValue) return std::nullopt;
  const Bytes value = rest.first(size);
  rest = rest.subspan(size);
  return value;
}

bool SameShape(MaybeBytes a, MaybeBytes b) { return a && b && a->size() == b->size(); }

double LoadNumber(Kind kind, const uint8_t* plain) {
  if (schema::IsFloat(kind)) return schema::LoadFloat(kind, plain);
  const int64_t integer = schema::LoadInteger(kind, plain);
  return schema::IsSigned(kind) ? static_cast<double>(integer)
                                : static_cast<double>(static_cast<uint64_t>(integer));
}

// An integer takes the nearest value that it can hold.
void SaveNumber(Kind kind, double number, uint8_t* plain) {
  if (schema::IsFloat(kind)) return schema::SaveFloat(kind, number, plain);
  const bool is_signed = schema::IsSigned(kind);
  const double end = std::ldexp(1, 8 * schema::ScalarSize(kind) - (is_signed ? 1 : 0));
  const double whole =
      std::clamp(std::floor(number + 0.5), is_signed ? -end : 0, std::nextafter(end, 0));
  schema::SaveInteger(
      kind,
      is_signed ? static_cast<int64_t>(whole) : static_cast<int64_t>(static_cast<uint64_t>(whole)),
      plain);
}

}  // namespace

ChosenFields::ChosenFields(const schema::EntityType& type, const detail::MotionRequest& request)
    : type_(&type),
      max_speed_(request.max_speed),
      full_turn_(request.full_turn),
      max_extrapolation_(request.max_extrapolation) {}

absl::StatusOr<ChosenFields> ChosenFields::Create(const schema::EntityType& type,
                                                  const detail::MotionRequest& request) {
  if (!(request.max_speed > 0)) return absl::InvalidArgumentError("max_speed must be above zero");
  if (std::isfinite(request.max_speed) && request.position.empty())
    return absl::InvalidArgumentError("max_speed needs the fields of a position");
  if (!(request.full_turn > 0) || !std::isfinite(request.full_turn))
    return absl::InvalidArgumentError("full_turn must be finite and above zero");
  if (request.max_extrapolation < Duration::zero() ||
      request.max_extrapolation > kMostExtrapolation) {
    return absl::InvalidArgumentError("max_extrapolation is between 0 and a second");
  }
  ChosenFields chosen(type, request);
  for (const auto& [places, rule] :
       {std::pair(&request.position, Rule::kPosition), std::pair(&request.linear, Rule::kLinear),
        std::pair(&request.angles, Rule::kAngle), std::pair(&request.rotations, Rule::kRotation),
        std::pair(&request.stepped, Rule::kStepped)}) {
    for (const size_t place : *places) MB_RETURN_IF_ERROR(chosen.Add(place, rule));
  }
  if (chosen.fields_.empty())
    return absl::InvalidArgumentError(absl::StrCat("no field of ", type.name, " is chosen"));
  if (request.teleports) MB_RETURN_IF_ERROR(chosen.Add(*request.teleports, Rule::kTeleports));
  return chosen;
}

absl::Status ChosenFields::Add(size_t place, Rule rule) {
  if (place >= type_->fields.size())
    return absl::InvalidArgumentError(absl::StrCat(type_->name, " has no field ", place));
  const schema::Field& field = type_->fields[place];
  const auto refuse = [&](const char* cause) {
    return absl::InvalidArgumentError(absl::StrCat(type_->name, ".", field.name, " ", cause));
  };
  if (std::ranges::count(fields_, place, &ChosenField::place) != 0)
    return refuse("is chosen twice");
  if (type_->key == place) return refuse("is the key, which never changes");
  if (!schema::HasFixedSize(field.type.kind))
    return refuse("is not a scalar, a struct or a vector of them");
  ChosenField chosen{place, rule, schema::PlainSize(*type_, field.type), {}};
  if (rule < Rule::kStepped) {
    if (!field.entity_ref.empty() || !ListNumbers(field.type, 0, chosen.numbers))
      return refuse("holds a bool, an enum or an id, so it can only be stepped");
    if (rule == Rule::kRotation && !schema::CanBeQuaternion(*type_, field.type))
      return refuse("is not a struct of four floats or of four doubles, as a rotation is");
    if (rule != Rule::kRotation && field.type.is_quaternion())
      return refuse("is a quaternion, so it belongs among the rotations");
  }
  fields_.push_back(std::move(chosen));
  return absl::OkStatus();
}

bool ChosenFields::ListNumbers(const schema::Type& type, uint32_t offset,
                               std::vector<PlainNumber>& out) const {
  if (type.kind != Kind::kStruct) {
    out.push_back({type.kind, offset});
    return type.kind != Kind::kBool && !type.is_enum();
  }
  for (const schema::Field& member : type_->CompositeOf(type).fields) {
    for (uint32_t at = 0; at < member.size; at += schema::PlainSize(*type_, member.type)) {
      if (!ListNumbers(member.type, offset + member.offset + at, out)) return false;
    }
  }
  return true;
}

FieldValues ChosenFields::Copy(absl::FunctionRef<MaybeBytes(size_t)> stored) const {
  FieldValues values;
  for (const ChosenField& field : fields_) {
    const schema::Type& type = type_->fields[field.place].type;
    MaybeBytes value = stored(field.place);
    if (value && type.optional) value = value->front() != 0 ? value->subspan(1) : MaybeBytes();
    const size_t stored_bytes = schema::StoredSize(*type_, type);
    const size_t count = value ? value->size() / stored_bytes : 0;
    const size_t start = values.size() + sizeof kNoValue;
    values.resize(start + count * field.element_bytes);
    detail::Save<uint32_t>(&values[start - sizeof kNoValue],
                           value ? count * field.element_bytes : kNoValue);
    for (size_t i = 0; i < count; ++i) {
      schema::Unpack(*type_, type, value->data() + i * stored_bytes,
                     &values[start + i * field.element_bytes]);
    }
  }
  return values;
}

bool ChosenFields::IsTeleport(const FieldValues& from, const FieldValues& to,
                              double seconds) const {
  Bytes from_rest = from;
  Bytes to_rest = to;
  double squares = 0;
  for (const ChosenField& field : fields_) {
    const MaybeBytes a = TakeField(from_rest);
    const MaybeBytes b = TakeField(to_rest);
    if (field.rule == Rule::kTeleports && (a && b ? !std::ranges::equal(*a, *b) : a || b))
      return true;
    if (field.rule != Rule::kPosition || !SameShape(a, b)) continue;
    for (size_t at = 0; at < a->size(); at += field.element_bytes) {
      for (const auto [kind, offset] : field.numbers) {
        const double step =
            LoadNumber(kind, &(*b)[at + offset]) - LoadNumber(kind, &(*a)[at + offset]);
        squares += step * step;
      }
    }
  }
  return std::sqrt(squares) > max_speed_ * seconds;
}

void ChosenFields::Blend(const FieldValues& from, const FieldValues& to, double fraction,
                         detail::Record& out) const {
  Bytes from_rest = from;
  Bytes to_rest = to;
  for (const ChosenField& field : fields_) {
    const MaybeBytes a = TakeField(from_rest);
    const MaybeBytes b = fraction != 0 ? TakeField(to_rest) : MaybeBytes();
    if (field.rule >= Rule::kStepped || !SameShape(a, b)) {
      out.Set(field.place, fraction < 1 ? a : b);
      continue;
    }
    uint8_t* between = out.Reserve(field.place, a->size());
    for (size_t at = 0; at < a->size(); at += field.element_bytes)
      BlendElement(field, &(*a)[at], &(*b)[at], fraction, between + at);
  }
}

void ChosenFields::BlendElement(const ChosenField& field, const uint8_t* from, const uint8_t* to,
                                double fraction, uint8_t* out) const {
  if (field.rule == Rule::kRotation) {
    const auto load = [&field](const uint8_t* plain) {
      Rotation rotation{};
      for (size_t i = 0; i < rotation.size(); ++i)
        rotation[i] = LoadNumber(field.numbers[i].kind, plain + field.numbers[i].offset);
      return rotation;
    };
    const Rotation between = BlendRotation(load(from), load(to), fraction);
    for (size_t i = 0; i < between.size(); ++i)
      SaveNumber(field.numbers[i].kind, between[i], out + field.numbers[i].offset);
    return;
  }
  for (const auto [kind, offset] : field.numbers) {
    const double a = LoadNumber(kind, from + offset);
    const double b = LoadNumber(kind, to + offset);
    SaveNumber(kind,
               field.rule == Rule::kAngle
                   ? BlendAngle(a, b, fraction, full_turn_, schema::IsInteger(kind))
                   : BlendLinear(a, b, fraction),
               out + offset);
  }
}

}  // namespace mirrorbus::motion
