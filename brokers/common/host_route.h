// The routes of the sessions of the broker's own authorities for maps.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mirrorbus::broker {

// ZeroMQ's own routes are a zero and four more bytes, and it lets no socket choose one that starts
// with a zero. The hub takes no message from the network on a host's route.
inline constexpr std::string_view kHostRoutePrefix{"\0host ", 6};

// The authority that small topics share has the empty route.
inline bool IsHostRoute(std::string_view route) {
  return route.empty() || route.starts_with(kHostRoutePrefix);
}

inline std::string HostRoute(uint64_t number) {
  return std::string(kHostRoutePrefix) + std::to_string(number);
}

}  // namespace mirrorbus::broker
