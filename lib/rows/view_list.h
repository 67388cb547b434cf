// Turns an application's tiers into the list of cells that stands for them on the wire.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/tier.h"

namespace mirrorbus::client {

// The least time between updates, or 0 for no limit.
absl::StatusOr<std::chrono::microseconds> IntervalOfRate(double max_rate);

// Each tier's mark, and then those of its cells that no earlier tier has, ascending.
absl::StatusOr<std::vector<Cell>> ListTiers(const std::vector<Tier>& tiers, bool allow_private);

}  // namespace mirrorbus::client
