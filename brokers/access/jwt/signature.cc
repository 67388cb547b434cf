#include "brokers/access/token_signature.h"

#include <jwt.h>
#include <openssl/err.h>

#include <cstdlib>
#include <memory>

namespace mirrorbus::broker {

absl::Status CanCheckSignatures() { return absl::OkStatus(); }

std::optional<std::string> SignedClaims(const std::string& token, const TokenKey& key) {
  jwt_t* decoded = nullptr;
  const int error =
      jwt_decode(&decoded, token.c_str(), reinterpret_cast<const uint8_t*>(key.material.data()),
                 static_cast<int>(key.material.size()));
  ERR_clear_error();
  if (error != 0) return std::nullopt;
  const std::unique_ptr<jwt_t, decltype(&jwt_free)> owner(decoded, jwt_free);
  // The library uses whichever algorithm the token names.
  if (jwt_get_alg(decoded) != jwt_str_alg(key.algorithm.c_str())) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> claims(jwt_get_grants_json(decoded, nullptr),
                                                      std::free);
  return claims ? std::optional<std::string>(claims.get()) : std::nullopt;
}

}  // namespace mirrorbus::broker
