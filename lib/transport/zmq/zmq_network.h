// The Network that runs on ZeroMQ and the system's clocks.
#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/transport/network.h"
#include "lib/transport/security.h"

namespace mirrorbus::transport {

// `endpoints` are separated by commas.
absl::StatusOr<std::unique_ptr<Network>> MakeNetwork(std::string_view endpoints, bool bind,
                                                     int high_water_mark,
                                                     const Security& security = {});

}  // namespace mirrorbus::transport
