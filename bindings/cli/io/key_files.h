// The files that hold keys and tokens. No error shows what is in one.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mirrorbus::cli {

// Reads a file or a pipe, and drops any byte order mark.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, size_t max_bytes);

// The failure to read a file, in other words if its name looks like the secret itself.
absl::Status WithoutSecret(const std::string& name, const absl::Status& status);

// A line of a key file is a key in Z85, or a pair as KeyPairLine writes it.
std::string KeyPairLine(const std::string& public_key, const std::string& secret_key);
absl::StatusOr<std::string> ReadSecretKey(const std::string& path);
absl::StatusOr<std::string> ReadPublicKey(const std::string& path);
absl::StatusOr<std::vector<std::string>> ReadPublicKeys(const std::string& path);

// For JwtOptions::keys. It is checked, so that an error can name the file.
absl::StatusOr<std::string> ReadJwtKeyFile(const std::string& path);

// A token or a credential, without the white space around it. Empty only for an empty path.
absl::StatusOr<std::string> ReadSecretIfAny(const std::string& path);

}  // namespace mirrorbus::cli
