// Plays a vector of smooth motion.
#pragma once

#include <vector>

#include "tests/conformance/vector_file.h"

namespace mirrorbus::conformance {

// Gives each step back with the `out` that it has now.
std::vector<Step> PlayMotion(std::vector<Step> steps);

}  // namespace mirrorbus::conformance
