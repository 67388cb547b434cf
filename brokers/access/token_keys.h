// The keys that signed tokens are checked with, and the files that hold them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mirrorbus::broker {

// A key is good for one algorithm alone, so that a public key never serves as a shared secret.
struct TokenKey {
  std::string algorithm;  // "HS256", "RS256" or "ES256".
  std::string material;   // The secret, or the public key in PEM.
  std::string id;         // The `kid` of a JWK, if it has one.
  friend bool operator==(const TokenKey&, const TokenKey&) = default;
};

// Reads a shared secret, public keys or certificates, a JWK, or a JWK set. There is at least one
// key in the result. No error shows what is in the file.
absl::StatusOr<std::vector<TokenKey>> ReadTokenKeys(std::string_view file);

}  // namespace mirrorbus::broker
