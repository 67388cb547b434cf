// Who a client is.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::wire {

// The hash is cryptographic, because ids are public and a matching token opens a private cell.
absl::StatusOr<ClientId> ClientOf(std::string_view token);

}  // namespace mirrorbus::wire
