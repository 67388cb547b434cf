// For a build with MIRRORBUS_JWT off.
#include "brokers/access/token_signature.h"

namespace mirrorbus::broker {

absl::Status CanCheckSignatures() {
  return absl::UnimplementedError("this build takes no signed tokens: MIRRORBUS_JWT was off");
}

std::optional<std::string> SignedClaims(const std::string&, const TokenKey&) {
  return std::nullopt;
}

}  // namespace mirrorbus::broker
