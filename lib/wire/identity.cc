#include "lib/wire/identity.h"

#include <sodium.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::wire {

absl::StatusOr<ClientId> ClientOf(std::string_view token) {
  if (token.size() < 16 || token.size() > 256) {
    return absl::InvalidArgumentError(
        absl::StrCat("a client's token has 16 to 256 bytes, not ", token.size()));
  }
  if (sodium_init() < 0) return absl::InternalError("libsodium did not start");
  std::array<uint8_t, crypto_hash_sha256_BYTES> hash;
  crypto_hash_sha256(hash.data(), reinterpret_cast<const uint8_t*>(token.data()), token.size());
  return ClientId{detail::Load<uint64_t>(hash.data()) & kMaxCell};
}

}  // namespace mirrorbus::wire
