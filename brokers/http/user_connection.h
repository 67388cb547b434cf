// Connections to the broker, within its process, that have one user's rights.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "brokers/access/principal.h"
#include "lib/transport/zmq/socket.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::http {

// The bearer of a signed token gets no right from the socket: it must show the token in its Hello.
absl::StatusOr<std::unique_ptr<transport::Socket>> DialAs(const broker::Principal& who,
                                                          const std::string& broker);
absl::StatusOr<Bus> BusAs(const broker::Principal& who, const std::string& signed_token,
                          const std::string& broker);

}  // namespace mirrorbus::http
