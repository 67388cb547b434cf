// Floats stored as whole numbers of steps.
#pragma once

#include <cstdint>

namespace mirrorbus::schema {

// Holds the multiples of `precision`, from the one nearest `min` to the one nearest `max`, as codes
// that count up from 0. ReadDescriptor refuses bounds whose codes would not fit 32 bits.
class Quantiser {
 public:
  constexpr Quantiser(double min, double max, double precision)
      : min_(min),
        max_(max),
        precision_(precision),
        scale_(1 / precision),
        lowest_(Nearest(min * scale_)),
        highest_(Nearest(max * scale_)) {}

  constexpr double min() const { return min_; }
  constexpr double max() const { return max_; }
  constexpr double precision() const { return precision_; }
  constexpr uint64_t max_code() const { return static_cast<uint64_t>(highest_ - lowest_); }
  // Bytes in a stored code.
  constexpr uint32_t size() const {
    const uint64_t top = max_code();
    return top >> 8 == 0 ? 1 : top >> 16 == 0 ? 2 : top >> 24 == 0 ? 3 : 4;
  }

  // A value out of range takes the nearer end, and NaN counts as 0.
  constexpr uint32_t Encode(double value) const {
    double steps = value == value ? value * scale_ : 0;  // NOLINT(misc-redundant-expression)
    steps = steps < lowest_ ? lowest_ : steps;
    steps = steps > highest_ ? highest_ : steps;
    return static_cast<uint32_t>(steps - lowest_ + 0.5);  // NOLINT(bugprone-incorrect-roundings)
  }
  // Dividing by 20 gives 0.15 where multiplying by 0.05 gives 0.15000000000000002.
  constexpr double Decode(uint32_t code) const { return (lowest_ + code) / scale_; }

  friend constexpr bool operator==(const Quantiser&, const Quantiser&) = default;

 private:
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
};

}  // namespace mirrorbus::schema
