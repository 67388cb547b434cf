#include "lib/transport/keys.h"

#include <sodium.h>
#include <zmq.h>

#include <array>
#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::transport {
namespace {

using RawKey = std::array<uint8_t, crypto_scalarmult_BYTES>;

std::optional<RawKey> DecodeKey(std::string_view key) {
  RawKey raw{};
  if (key.size() != kKeyChars) return std::nullopt;
  for (const char c : key) {
    if (c <= ' ' || c > '~') return std::nullopt;
  }
  if (zmq_z85_decode(raw.data(), std::string(key).c_str()) == nullptr) return std::nullopt;
  return raw;
}

void StartSodium() { [[maybe_unused]] static const int started = sodium_init(); }

}  // namespace

std::string EncodeKey(std::string_view raw) {
  std::array<char, kKeyChars + 1> text{};
  if (raw.size() != sizeof(RawKey)) return "";
  return zmq_z85_encode(text.data(), reinterpret_cast<const uint8_t*>(raw.data()), raw.size());
}

std::string NewSecretKey() { return EncodeKey(RandomBytes(sizeof(RawKey))); }

absl::StatusOr<std::string> PublicKeyOf(std::string_view secret_key) {
  MB_RETURN_IF_ERROR(CheckKey(secret_key, "the secret key"));
  StartSodium();
  RawKey raw{};
  crypto_scalarmult_base(raw.data(), DecodeKey(secret_key)->data());
  return EncodeKey({reinterpret_cast<const char*>(raw.data()), raw.size()});
}

absl::Status CheckKey(std::string_view key, std::string_view what) {
  if (DecodeKey(key)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      Absl(what), " is not a key: that is 40 characters of Z85, as `mirrorbus keygen` makes"));
}

std::string RandomBytes(size_t count) {
  StartSodium();
  std::string bytes(count, '\0');
  randombytes_buf(bytes.data(), count);
  return bytes;
}

}  // namespace mirrorbus::transport
