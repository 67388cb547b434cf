// The one use of the JWT library.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "brokers/access/token_keys.h"

namespace mirrorbus::broker {

// Unimplemented in a build without the library.
absl::Status CanCheckSignatures();

// The token's claims in JSON, if this key signed it with the key's own algorithm.
std::optional<std::string> SignedClaims(const std::string& token, const TokenKey& key);

}  // namespace mirrorbus::broker
