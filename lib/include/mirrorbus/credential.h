// What a client shows to be let in: a token to the broker, and a credential to an application.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "mirrorbus/entity.h"

namespace mirrorbus {

inline constexpr size_t kMaxTokenBytes = 8192;
inline constexpr size_t kMaxCredentialBytes = 4096;

struct Credential {
  std::string value;
  // With it, the next is asked for once three quarters of this time have passed.
  std::optional<Duration> expires_in;
};

// These run inside Poll, which waits for them, and GetToken inside Publisher::Commit and
// Bus::SetToken too. They must not use the bus or its handles. After an error or an exception they
// are asked again in a second, and then less often, down to twice a minute.
using GetToken = std::function<absl::StatusOr<std::string>()>;
using GetCredential = std::function<absl::StatusOr<Credential>()>;

}  // namespace mirrorbus
