// A subscriber that waits for an application to admit it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "mirrorbus/entity.h"

namespace mirrorbus {

struct Applicant {
  uint64_t ticket = 0;
  std::string user;                // As the broker authenticated it; empty if it has no users.
  std::optional<ClientId> client;  // If it joins.
  std::string credential;
  std::string claims;  // As Transaction::claims.
  std::string topic;
};

}  // namespace mirrorbus
