// Floats stored as whole numbers of steps.
#pragma once

#include <cstdint>
#include <limits>

namespace mirrorbus::schema {

// Holds the multiples of `precision`, from the one nearest `min` to the one nearest `max`, as codes
// that count up from 0. ReadDescriptor refuses bounds whose codes would not fit 32 bits.
class Quantiser {
 public:
  constexpr Quantiser(double min, double max, double precision, bool clamp = false)
      : min_(min),
        max_(max),
        precision_(precision),
        scale_(1 / precision),
        lowest_(Nearest(min * scale_)),
        highest_(Nearest(max * scale_)),
        least_(min < lowest_ / scale_ ? min : lowest_ / scale_),
        most_(max > highest_ / scale_ ? max : highest_ / scale_),
        clamp_(clamp) {}

  // For a struct that is stored as mirrorbus/detail/quaternion.h says. The bounds are those of the
  // three components that are kept.
  static constexpr Quantiser ForQuaternion(double precision) {
    constexpr double kRootOfHalf = 0.7071067811865476;
    Quantiser quantiser(-kRootOfHalf, kRootOfHalf, precision);
    quantiser.quaternion_ = true;
    return quantiser;
  }

  constexpr double min() const { return min_; }
  constexpr double max() const { return max_; }
  constexpr double precision() const { return precision_; }
  constexpr bool clamps() const { return clamp_; }
  constexpr bool is_quaternion() const { return quaternion_; }
  // Steps in 1.
  constexpr double scale() const { return scale_; }
  // The number of steps that the code 0 stands for.
  constexpr double lowest() const { return lowest_; }
  constexpr uint64_t max_code() const { return static_cast<uint64_t>(highest_ - lowest_); }
  // Bytes in a stored code.
  constexpr uint32_t size() const {
    const uint64_t top = max_code();
    return top >> 8 == 0 ? 1 : top >> 16 == 0 ? 2 : top >> 24 == 0 ? 3 : 4;
  }

  // Whether an application may write the value: it is within the bounds or the steps nearest them,
  // as its own type rounds those, or the schema says (clamp). A quaternion is normalised, so its
  // components need only be finite.
  template <class Float>
  constexpr bool Accepts(Float value) const {
    constexpr Float kLargest = std::numeric_limits<Float>::max();
    if (quaternion_) return value >= -kLargest && value <= kLargest;
    return clamp_ || IsWithinSteps(value * scale_) ||
           (value >= static_cast<Float>(least_) && value <= static_cast<Float>(most_));
  }
  // A value out of range takes the nearer end, and NaN counts as 0.
  constexpr uint32_t Encode(double value) const {
    return EncodeNumber(value == value ? value : 0);  // NOLINT(misc-redundant-expression)
  }
  // The same for a value that is not NaN.
  constexpr uint32_t EncodeNumber(double value) const {
    double steps = value * scale_;
    if (!IsWithinSteps(steps)) [[unlikely]] {
      steps = steps < lowest_ ? lowest_ : highest_;
    }
    return static_cast<uint32_t>(steps - lowest_ + 0.5);  // NOLINT(bugprone-incorrect-roundings)
  }
  // Dividing by 20 gives 0.15 where multiplying by 0.05 gives 0.15000000000000002.
  constexpr double Decode(uint32_t code) const { return (lowest_ + code) / scale_; }

  // Whether they give the same codes. Clamping is each writer's own affair.
  friend constexpr bool operator==(const Quantiser& a, const Quantiser& b) {
    return a.min_ == b.min_ && a.max_ == b.max_ && a.precision_ == b.precision_ &&
           a.quaternion_ == b.quaternion_;
  }

 private:
  // Accepts and EncodeNumber both start with this, so that a setter compares only once.
  constexpr bool IsWithinSteps(double steps) const { return steps >= lowest_ && steps <= highest_; }
  static constexpr double Nearest(double steps) {
    const auto whole = static_cast<double>(static_cast<int64_t>(steps));
    return steps - whole >= 0.5 ? whole + 1 : steps - whole <= -0.5 ? whole - 1 : whole;
  }

  double min_;
  double max_;
  double precision_;
  double scale_;
  double lowest_;
  double highest_;
  double least_;
  double most_;
  bool clamp_;
  bool quaternion_ = false;
};

}  // namespace mirrorbus::schema
