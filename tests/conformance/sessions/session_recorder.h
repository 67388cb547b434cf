// Makes a session vector by running a script against a real broker, on simulated time.
#pragma once

#include <vector>

#include "tests/conformance/vector_file.h"

namespace mirrorbus::conformance {

// Throws if the script is wrong. README.md describes scripts.
std::vector<Step> RecordSession(const std::vector<Step>& script);

}  // namespace mirrorbus::conformance
