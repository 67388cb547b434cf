// Who a request is from.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

absl::Status CheckUserName(std::string_view name);

// What a signed token says of its bearer.
struct TokenClaims {
  // A JSON object, without the claims that differ between a token and its renewal: exp, iat, nbf
  // and jti.
  std::string json;
  User user;  // From the claims `sub` and `mirrorbus`.
};

struct Principal {
  // From TokenClaims::json. Unauthenticated if that names no user, or its rights are malformed.
  static absl::StatusOr<Principal> OfClaims(std::string_view json);

  std::string claims_json() const { return claims ? claims->json : ""; }

  std::string user;
  // With these it has the token's rights, and none of a configured user of the same name.
  std::shared_ptr<const TokenClaims> claims;
};

}  // namespace mirrorbus::broker
