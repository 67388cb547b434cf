// Who may talk to a socket. Keys are CURVE keys in Z85, 40 characters each.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "lib/wire/message.h"

namespace mirrorbus::transport {

// The side that binds is the CURVE server, whatever its kind. inproc has no handshake, so none of
// this applies to it.
struct Security {
  std::string secret_key;                 // This side's own. Empty for no encryption.
  std::string server_key;                 // To connect: the public key of the side that binds.
  std::vector<std::string> allowed_keys;  // To bind: the public keys that may connect.
  bool any_key = false;                   // To bind: others may too, and are judged later.
  bool insecure = false;                  // Bind beyond loopback even with no keys.
  // ZeroMQ drops the connection of a peer that sends a larger part, and tells neither side why.
  size_t max_part_bytes = wire::kMaxPartBytes;
};

// Refuses keys that are malformed, missing, or of no use to that side.
absl::Status CheckSecurity(const Security& security, bool bind);

}  // namespace mirrorbus::transport
