#include "mirrorbus/detail/quaternion.h"

#include <cmath>
#include <cstring>

namespace mirrorbus::schema {
namespace {

// The three components that are kept, in steps of the precision.
using KeptSteps = std::array<double, 3>;

// In steps. More than rounding to a float can close, at the finest precision.
constexpr double kLeadOverEarlierComponents = 0.125;

size_t PlaceOfKept(size_t kept, size_t omitted) { return kept < omitted ? kept : kept + 1; }

// The square of the omitted component, in steps.
double OmittedSquare(const Quantiser& quantiser, const KeptSteps& steps) {
  return quantiser.scale() * quantiser.scale() -
         (steps[0] * steps[0] + steps[1] * steps[1] + steps[2] * steps[2]);
}

// Rounding can leave a kept component larger than the omitted one. The value that is read back
// would then omit another component, and so change each time that it is written.
void KeepOmittedLargest(const Quantiser& quantiser, size_t omitted, KeptSteps& steps) {
  for (size_t i = 0; i < steps.size(); ++i) {
    const double lead = i < omitted ? kLeadOverEarlierComponents : 0;
    for (;;) {
      const double least = std::abs(steps[i]) + lead;
      if (least * least <= OmittedSquare(quantiser, steps)) break;
      steps[i] -= std::copysign(1.0, steps[i]);
    }
  }
}

}  // namespace

void PackQuaternion(const Quantiser& quantiser, const QuaternionComponents& value,
                    uint8_t* stored) {
  size_t omitted = 0;
  bool finite = true;
  for (size_t i = 0; i < value.size(); ++i) {
    if (std::abs(value[i]) > std::abs(value[omitted])) omitted = i;
    finite &= std::isfinite(value[i]);
  }
  if (!finite || value[omitted] == 0) {
    std::memset(stored, 0, QuaternionSize(quantiser));
    return;
  }
  // Dividing by the largest component gives q and -q one form, and no square can then overflow.
  KeptSteps steps;
  for (size_t i = 0; i < steps.size(); ++i)
    steps[i] = value[PlaceOfKept(i, omitted)] / value[omitted];
  const double factor = quantiser.scale() / std::sqrt(steps[0] * steps[0] + steps[1] * steps[1] +
                                                      steps[2] * steps[2] + 1);
  for (double& step : steps) step = std::floor(step * factor + 0.5);
  KeepOmittedLargest(quantiser, omitted, steps);

  *stored++ = static_cast<uint8_t>(omitted);
  const uint32_t size = quantiser.size();
  for (const double step : steps) {
    const auto code = static_cast<uint32_t>(step - quantiser.lowest());
    for (uint32_t byte = 0; byte < size; ++byte) *stored++ = static_cast<uint8_t>(code >> 8 * byte);
  }
}

QuaternionComponents UnpackQuaternion(const Quantiser& quantiser, const uint8_t* stored) {
  QuaternionComponents value{};
  const size_t omitted = *stored++ % value.size();
  const uint32_t size = quantiser.size();
  KeptSteps steps;
  for (double& step : steps) {
    uint32_t code = 0;
    for (uint32_t byte = 0; byte < size; ++byte) code |= uint32_t{*stored++} << 8 * byte;
    step = quantiser.lowest() + code;
  }
  // No rotation has such codes. Those of zero bytes are among them.
  const double square = OmittedSquare(quantiser, steps);
  if (square < 0) return value;
  value[omitted] = std::sqrt(square) / quantiser.scale();
  for (size_t i = 0; i < steps.size(); ++i)
    value[PlaceOfKept(i, omitted)] = steps[i] / quantiser.scale();
  return value;
}

}  // namespace mirrorbus::schema
