// Draws what a client holds, from above.
#pragma once

#include <string>
#include <vector>

#include "examples/voxel/client.h"
#include "examples/voxel/terminal.h"

namespace voxel {

// One string for each row, with ANSI colours.
std::vector<std::string> Draw(const Client& client, Terminal::Size size);

}  // namespace voxel
