// What lies a fraction of the way from one value to another. A fraction above 1 extrapolates.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>

namespace mirrorbus::motion {

inline double BlendLinear(double from, double to, double fraction) {
  const double distance = to - from;
  if (!std::isfinite(distance)) return fraction < 1 ? from : to;
  return from + distance * fraction;
}

// An angle that crosses the end of its range wraps. That range starts at 0, or is centred on 0 if
// either angle is negative. With `whole`, the result is a whole number.
inline double BlendAngle(double from, double to, double fraction, double full_turn, bool whole) {
  if (!std::isfinite(to - from)) return fraction < 1 ? from : to;
  const double turns = std::floor((to - from) / full_turn + 0.5);
  double angle = from + (to - from - turns * full_turn) * fraction;
  if (whole) angle = std::floor(angle + 0.5);
  if (turns == 0 && fraction <= 1) return angle;
  const double least = from < 0 || to < 0 ? -full_turn / 2 : 0;
  return angle - full_turn * std::floor((angle - least) / full_turn);
}

using Rotation = std::array<double, 4>;

// Turns at a steady rate along the shorter arc. Four zeros are no rotation, and are stepped.
inline Rotation BlendRotation(const Rotation& from, const Rotation& to, double fraction) {
  const auto dot = [](const Rotation& a, const Rotation& b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
  };
  const double from_length = std::sqrt(dot(from, from));
  const double to_length = std::sqrt(dot(to, to));
  const double cosine = dot(from, to) / (from_length * to_length);
  if (!std::isfinite(cosine)) return fraction < 1 ? from : to;
  double from_weight = 1 - fraction;
  double to_weight = fraction;
  // Any nearer, and the sines are too small to divide by.
  if (std::abs(cosine) < 1 - 1e-9) {
    const double arc = std::acos(std::abs(cosine));
    from_weight = std::sin(from_weight * arc) / std::sin(arc);
    to_weight = std::sin(to_weight * arc) / std::sin(arc);
  }
  if (cosine < 0) to_weight = -to_weight;
  Rotation between{};
  for (size_t i = 0; i < between.size(); ++i)
    between[i] = from[i] * from_weight / from_length + to[i] * to_weight / to_length;
  return between;
}

}  // namespace mirrorbus::motion
