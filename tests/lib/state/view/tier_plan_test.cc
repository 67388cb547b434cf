#include "lib/state/view/tier_plan.h"

#include <gtest/gtest.h>

namespace mirrorbus::state {
namespace {

using std::chrono::microseconds;

TEST(TierPlan, ACellIsInTheFirstTierThatListsItUnlessItMayNotTrail) {
  EXPECT_EQ(ReadTieredCells({2, 1, 2}).tiers, nullptr);
  const Cell own = PrivateCellOf(ClientId{5});
  const TieredCells view = ReadTieredCells(
      {9, TierMark({}), 1, TierMark(microseconds(500)), 2, 1, 0, own, LazyCell(4), PrivateCell(3)});
  EXPECT_EQ(view.cells, (CellSet{0, 1, 2, 9, LazyCell(4), PrivateCell(3), own}));
  EXPECT_EQ(*view.tiers, (TierPlan{{{}, microseconds(500)}, {{2, 1}, {PrivateCell(3), 1}}}));
}

TEST(TierPlan, AnyListGivesBoundedTiers) {
  std::vector<Cell> list(2 * kMaxTiers, PrivateCell(0) - 2);
  list.push_back(1);
  const TieredCells view = ReadTieredCells(list);
  EXPECT_EQ(view.tiers->intervals, std::vector<Duration>(kMaxTiers, std::chrono::hours(1)));
  EXPECT_EQ(view.tiers->TierOf(1), kMaxTiers - 1);
}

}  // namespace
}  // namespace mirrorbus::state
