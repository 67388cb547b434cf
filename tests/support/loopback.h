// TCP ports on 127.0.0.1.
#pragma once

#include <cstdint>
#include <string>

#include "tests/support/descriptor.h"

namespace mirrorbus::test {

// A port on which nobody listens. It stays reserved until this process ends, so that tests running
// side by side never meet, even while a server restarts. Any server that sets SO_REUSEADDR, as
// ZeroMQ does, can bind it.
uint16_t FreePort();

// "tcp://127.0.0.1:PORT".
std::string TcpEndpoint(uint16_t port);
inline std::string FreeEndpoint() { return TcpEndpoint(FreePort()); }
uint16_t PortOf(const std::string& endpoint);

Descriptor Listen(uint16_t port);
// The descriptor is -1 if nobody listens.
Descriptor Connect(uint16_t port);
inline bool IsListening(uint16_t port) { return Connect(port).get() >= 0; }

}  // namespace mirrorbus::test
