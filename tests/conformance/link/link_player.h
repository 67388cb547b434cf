// Gives a link vector's steps to a sender and a receiver of notes, and an assembler of frames.
#pragma once

#include <vector>

#include "tests/conformance/vector_file.h"

namespace mirrorbus::conformance {

// Returns the steps, each with the "out" that it gave. A `receive` step of a script also gets its
// "envelope". README.md has the format.
std::vector<Step> PlayLink(std::vector<Step> steps);

}  // namespace mirrorbus::conformance
