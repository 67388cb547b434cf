// Checking endpoints before ZeroMQ sees them.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace mirrorbus::transport {

absl::Status CheckEndpoint(std::string_view endpoint);

// ZeroMQ would silently take over a live ipc path, or delete a regular file there.
absl::Status CheckFreeToBind(std::string_view endpoint);

}  // namespace mirrorbus::transport
