#include "lib/rows/view_list.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "lib/rows/binding.h"
#include "lib/state/view/tier_plan.h"

namespace mirrorbus::client {

absl::StatusOr<std::chrono::microseconds> IntervalOfRate(double max_rate) {
  constexpr double kLeastRate = 0.001;
  if (max_rate == 0) return std::chrono::microseconds(0);
  if (!(max_rate >= kLeastRate)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a maximum rate is 0, for none, or at least ", kLeastRate));
  }
  const auto interval = std::chrono::ceil<Duration>(std::chrono::duration<double>(1 / max_rate));
  return std::chrono::ceil<std::chrono::microseconds>(interval);
}

absl::StatusOr<std::vector<Cell>> ListTiers(const std::vector<Tier>& tiers, bool allow_private) {
  if (tiers.empty() || tiers.size() > kMaxTiers) {
    return absl::InvalidArgumentError(
        absl::StrCat("a view has 1 to ", kMaxTiers, " tiers, not ", tiers.size()));
  }
  std::vector<Cell> list;
  state::CellSet nearer;
  std::chrono::microseconds nearer_interval{};
  for (size_t number = 0; number < tiers.size(); ++number) {
    MB_ASSIGN_OR_RETURN(const auto interval, IntervalOfRate(tiers[number].max_rate));
    if (interval < std::exchange(nearer_interval, interval)) {
      return absl::InvalidArgumentError(
          absl::StrCat("tier ", number, " has a higher rate than tier ", number - 1,
                       ": list tiers from the nearest, and note that a rate of 0 is no limit"));
    }
    std::vector<Cell> cells = nearer;
    cells.insert(cells.end(), tiers[number].cells.begin(), tiers[number].cells.end());
    MB_ASSIGN_OR_RETURN(state::CellSet all, CheckView(std::move(cells), allow_private));
    list.push_back(state::TierMark(interval));
    std::ranges::set_difference(all, nearer, std::back_inserter(list));
    nearer = std::move(all);
  }
  return list;
}

}  // namespace mirrorbus::client
