// A peer's server, which is a program of its own.
#pragma once

#include <string>
#include <vector>

namespace mirrorbus::bench {

// Throws Skipped unless it is on the PATH.
void NeedProgram(const std::string& name);
// Replaces this process, and discards the program's standard output.
[[noreturn]] void BecomeProgram(std::vector<std::string> command);

}  // namespace mirrorbus::bench
