// Checking endpoints before ZeroMQ sees them.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace mirrorbus::transport {

absl::Status CheckEndpoint(std::string_view endpoint);

// Whether only this machine can reach a listener there.
bool IsLocal(std::string_view endpoint);

}  // namespace mirrorbus::transport
