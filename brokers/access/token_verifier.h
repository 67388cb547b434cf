// Decides whether a signed token holds. It has no socket, thread or clock.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "brokers/access/principal.h"
#include "brokers/access/token_keys.h"

namespace mirrorbus::broker {

// How a session proved who it is. The token itself is not kept.
struct Login {
  Principal principal;
  std::shared_ptr<const TokenKey> key;  // The one that signed its token, if it has one.
  std::optional<Duration> life;         // What that token had left, if it expires.
};

class TokenVerifier {
 public:
  static absl::StatusOr<TokenVerifier> Make(const JwtOptions& options);
  TokenVerifier() = default;

  bool enabled() const { return !keys_.empty(); }
  // `wall_micros` counts from 1970. A refusal is Unauthenticated, and quotes nothing of the token.
  absl::StatusOr<Login> Verify(std::string_view token, int64_t wall_micros) const;
  // Whether this verifier would have accepted a token that an earlier one did.
  absl::Status Recheck(const Login& login) const;

 private:
  std::vector<std::shared_ptr<const TokenKey>> keys_;
  std::string issuer_;
  std::string audience_;
};

absl::Status TokenExpired();

}  // namespace mirrorbus::broker
