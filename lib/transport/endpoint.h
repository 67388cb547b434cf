// Checking endpoints before ZeroMQ sees them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace mirrorbus::transport {

absl::Status CheckEndpoint(std::string_view endpoint);
// Also refuses what only a listener may say, such as `*`.
absl::Status CheckConnectable(std::string_view endpoint);

struct TcpParts {
  // The endpoint with another host, which has its brackets if it is IPv6.
  std::string WithHost(const std::string& other) const { return prefix + other + ":" + port; }

  std::string prefix;  // "tcp://", and ZeroMQ's "SOURCE;" if there is one.
  std::string host;    // Without brackets.
  std::string port;
};
// For an endpoint that has passed CheckEndpoint. Nothing unless it is TCP.
std::optional<TcpParts> SplitTcp(std::string_view endpoint);

inline bool IsInproc(std::string_view endpoint) { return endpoint.starts_with("inproc://"); }
// Whether only this machine can reach a listener there.
bool IsLocal(std::string_view endpoint);

}  // namespace mirrorbus::transport
