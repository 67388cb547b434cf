// The commands that show a broker's report. They return the program's exit code.
#pragma once

#include <chrono>

#include "bindings/cli/commands/commands.h"

namespace mirrorbus::cli {

// For both, `args.topic` is a prefix.
int RunStats(const DirectoryArgs& args);
int RunTop(const DirectoryArgs& args, Duration interval = std::chrono::seconds(1));

}  // namespace mirrorbus::cli
