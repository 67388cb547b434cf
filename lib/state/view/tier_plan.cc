#include "lib/state/view/tier_plan.h"

#include <algorithm>

namespace mirrorbus::state {
namespace {

constexpr std::chrono::microseconds kLongestTierInterval = std::chrono::hours(1);

Duration IntervalOfMark(Cell mark) {
  return std::min(std::chrono::microseconds((mark - kPublicCells) / 2 - 1), kLongestTierInterval);
}

// The lobby, write records and lazy values belong with the newest commit.
bool MayTrail(Cell cell) {
  return cell != 0 && cell != kPublicCells && !IsLazy(cell) && !IsClientCell(cell);
}

}  // namespace

uint8_t TierPlan::TierOf(Cell cell) const {
  const auto found =
      std::lower_bound(far_cells.begin(), far_cells.end(), std::pair<Cell, uint8_t>(cell, 0));
  return found != far_cells.end() && found->first == cell ? found->second : 0;
}

TieredCells ReadTieredCells(std::vector<Cell> list) {
  if (std::none_of(list.begin(), list.end(), IsTierMark)) return {MakeCellSet(std::move(list))};
  auto plan = std::make_shared<TierPlan>();
  std::vector<std::pair<Cell, uint8_t>> listed;
  for (const Cell cell : list) {
    if (!IsTierMark(cell)) {
      listed.emplace_back(cell, std::max<size_t>(plan->intervals.size(), 1) - 1);
    } else if (plan->intervals.size() < kMaxTiers) {
      plan->intervals.push_back(IntervalOfMark(cell));
    }
  }
  std::sort(listed.begin(), listed.end());
  CellSet cells;
  for (const auto& [cell, tier] : listed) {
    if (!cells.empty() && cells.back() == cell) continue;
    cells.push_back(cell);
    if (tier != 0 && MayTrail(cell)) plan->far_cells.emplace_back(cell, tier);
  }
  return {std::move(cells), std::move(plan)};
}

}  // namespace mirrorbus::state
