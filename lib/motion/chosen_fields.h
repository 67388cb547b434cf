// The fields of one type that are read in the past: how to copy them, and what lies between copies.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "mirrorbus/motion.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::motion {

// For each chosen field: its size in 4 bytes, which are all ones if it has no value, and then its
// plain form.
using FieldValues = absl::InlinedVector<uint8_t, 48>;

class ChosenFields {
 public:
  // An error names the field or the option at fault. The type must outlast the result.
  static absl::StatusOr<ChosenFields> Create(const schema::EntityType& type,
                                             const detail::MotionRequest& request);

  const schema::EntityType& type() const { return *type_; }
  Duration max_extrapolation() const { return max_extrapolation_; }

  // `stored` gives the stored form of the field at a place in the type.
  FieldValues Copy(absl::FunctionRef<detail::MaybeBytes(size_t)> stored) const;
  // Whether the entity must jump from one to the other, where it would have taken this long.
  bool IsTeleport(const FieldValues& from, const FieldValues& to, double seconds) const;
  // Sets the chosen fields of `out`. A fraction above 1 extrapolates. At exactly 0, `to` is not
  // read. A field whose size differs, or that has no value at one end, is stepped.
  void Blend(const FieldValues& from, const FieldValues& to, double fraction,
             detail::Record& out) const;

 private:
  enum class Rule : uint8_t { kPosition, kLinear, kAngle, kRotation, kStepped, kTeleports };
  struct PlainNumber {
    schema::Kind kind;
    uint32_t offset;
  };
  struct ChosenField {
    size_t place = 0;
    Rule rule = Rule::kStepped;
    uint32_t element_bytes = 0;        // In plain form.
    std::vector<PlainNumber> numbers;  // Of one element, unless it is stepped.
  };

  ChosenFields(const schema::EntityType& type, const detail::MotionRequest& request);
  absl::Status Add(size_t place, Rule rule);
  // False if the type has a bool or an enum.
  bool ListNumbers(const schema::Type& type, uint32_t offset, std::vector<PlainNumber>& out) const;
  void BlendElement(const ChosenField& field, const uint8_t* from, const uint8_t* to,
                    double fraction, uint8_t* out) const;

  const schema::EntityType* type_;
  double max_speed_;
  double full_turn_;
  Duration max_extrapolation_;
  std::vector<ChosenField> fields_;
};

}  // namespace mirrorbus::motion
