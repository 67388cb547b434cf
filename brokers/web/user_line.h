// Connections to the broker, within its process, that have one user's rights.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "lib/transport/socket.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::web {

absl::StatusOr<std::unique_ptr<transport::Socket>> DialAs(const std::string& user,
                                                          const std::string& broker);
absl::StatusOr<Bus> BusAs(const std::string& user, const std::string& broker);

}  // namespace mirrorbus::web
