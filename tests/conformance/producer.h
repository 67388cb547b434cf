// Makes a vector by running a script on a real publisher. README.md describes scripts.
#pragma once

#include <filesystem>
#include <vector>

#include "tests/conformance/receiver.h"

namespace mirrorbus::conformance {

// Throws if the script is wrong.
std::vector<Step> Produce(const std::filesystem::path& script);

}  // namespace mirrorbus::conformance
