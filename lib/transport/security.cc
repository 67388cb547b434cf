#include "lib/transport/security.h"

#include "lib/transport/keys.h"
#include "schemas/status_macros.h"

namespace mirrorbus::transport {

absl::Status CheckSecurity(const Security& security, bool bind) {
  if (security.secret_key.empty()) {
    return security.server_key.empty() && security.allowed_keys.empty()
               ? absl::OkStatus()
               : absl::InvalidArgumentError(
                     "a server key or allowed keys need a secret key of this side's own");
  }
  MB_RETURN_IF_ERROR(CheckKey(security.secret_key, "the secret key"));
  for (const std::string& key : security.allowed_keys)
    MB_RETURN_IF_ERROR(CheckKey(key, "an allowed key"));
  if (bind) {
    return security.server_key.empty()
               ? absl::OkStatus()
               : absl::InvalidArgumentError(
                     "the side that binds is the server: it takes allowed keys, not a server key");
  }
  if (security.server_key.empty() || !security.allowed_keys.empty()) {
    return absl::InvalidArgumentError(
        "the side that connects takes the server's public key, and no allowed keys");
  }
  return CheckKey(security.server_key, "the server key");
}

}  // namespace mirrorbus::transport
