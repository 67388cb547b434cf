// Tiers: the parts of a view that update at different rates.
#pragma once

#include <cstddef>
#include <vector>

#include "mirrorbus/entity.h"

namespace mirrorbus {

inline constexpr size_t kMaxTiers = 8;

// A view's tiers are listed from the nearest, and none has a higher rate than the one before it.
// When the link cannot carry them all, later tiers yield to earlier ones. A cell that is listed
// twice is in the earlier tier. Cell 0 and clients' own cells are always in the first.
struct Tier {
  std::vector<Cell> cells;
  double max_rate = 0;  // The most updates a second; 0 for no limit.
  friend bool operator==(const Tier&, const Tier&) = default;
};

// Where one tier of a mirror is.
struct TierStatus {
  CommitInfo commit;  // The commit whose state it holds.
  Duration age{};     // As Mirror::age.
};

}  // namespace mirrorbus
