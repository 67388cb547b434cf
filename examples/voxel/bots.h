// Two bots that play with no terminal, and check what they see.
#pragma once

#include <string_view>

#include "examples/voxel/server.h"

namespace voxel {

// Needs a new world. Prints each check as it passes, and throws at the first that does not.
void RunBots(Server& server, std::string_view first_endpoint, std::string_view second_endpoint);

}  // namespace voxel
