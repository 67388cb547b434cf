// CURVE keys, written in Z85.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mirrorbus::transport {

inline constexpr size_t kKeyChars = 40;

std::string NewSecretKey();
absl::StatusOr<std::string> PublicKeyOf(std::string_view secret_key);
// Encodes the 32 raw bytes of a key. Empty for any other length.
std::string EncodeKey(std::string_view raw);
// The error calls the key `what`, and never shows it.
absl::Status CheckKey(std::string_view key, std::string_view what);

// From the system's source of randomness.
std::string RandomBytes(size_t count);

}  // namespace mirrorbus::transport
