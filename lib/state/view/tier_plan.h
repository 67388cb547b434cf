// A view's tiers, as a View note and a client's record give them: in the list of its cells.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "lib/state/cells.h"
#include "mirrorbus/tier.h"

namespace mirrorbus::state {

// In a list of cells, a mark starts a tier, and gives the least time between its updates.
inline Cell TierMark(std::chrono::microseconds interval) {
  return kPublicCells + 2 * (static_cast<Cell>(interval.count()) + 1);
}
inline bool IsTierMark(Cell cell) { return IsLazy(cell) && cell % 2 == 0; }

struct TierPlan {
  std::vector<Duration> intervals;                  // One for each tier.
  std::vector<std::pair<Cell, uint8_t>> far_cells;  // Those beyond the first tier, ascending.

  uint8_t TierOf(Cell cell) const;
  friend bool operator==(const TierPlan&, const TierPlan&) = default;
};

struct TieredCells {
  CellSet cells;
  std::shared_ptr<const TierPlan> tiers;  // Null for a view with no tiers.
};

// Any list is valid: marks beyond kMaxTiers are ignored, and cells before the first mark are in the
// first tier.
TieredCells ReadTieredCells(std::vector<Cell> list);

}  // namespace mirrorbus::state
