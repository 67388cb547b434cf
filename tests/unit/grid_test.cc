// Positions to cells and back, and the cells around a position.
#include "mirrorbus/grid.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "lib/rows/binding.h"

namespace mirrorbus {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Grid2 Squares() { return Grid2::Create(10).value(); }
Grid3 Cubes() { return Grid3::Create(32).value(); }

std::vector<Cell> Cells(std::initializer_list<Grid2::Coordinates> squares) {
  std::vector<Cell> cells;
  for (const auto& square : squares) cells.push_back(Grid2::CellOf(square));
  std::ranges::sort(cells);
  return cells;
}

TEST(Grid, RoundsDownOnBothSidesOfZero) {
  EXPECT_EQ(Squares().CellAt({-0.0, 9.99}), Grid2::CellOf({0, 0}));
  EXPECT_EQ(Squares().CellAt({-0.01, 10}), Grid2::CellOf({-1, 1}));
  EXPECT_EQ(Cubes().CellAt({-32, -33, 64}), Grid3::CellOf({-1, -2, 2}));
}

template <size_t N>
void ExpectRoundTrips() {
  constexpr std::array kValues = {Grid<N>::kMinCoordinate, -1, 0, 1, Grid<N>::kMaxCoordinate};
  for (size_t combination = 0; combination < 125; ++combination) {
    typename Grid<N>::Coordinates coordinates{};
    size_t rest = combination;
    for (int32_t& coordinate : coordinates) {
      coordinate = kValues[rest % kValues.size()];
      rest /= kValues.size();
    }
    const Cell cell = Grid<N>::CellOf(coordinates);
    EXPECT_GE(cell, Cell{1} << 60);
    EXPECT_LE(cell, kMaxCell);
    EXPECT_EQ(Grid<N>::CoordinatesOf(cell), coordinates);
  }
}

TEST(Grid, CellsAreOrdinaryAndGiveTheirCoordinatesBack) {
  ExpectRoundTrips<2>();
  ExpectRoundTrips<3>();
}

TEST(Grid, OtherCellsHaveNoCoordinates) {
  const Cell cube = Grid3::CellOf({1, 2, 3});
  for (const Cell cell : {Cell{0}, Cell{7}, kMaxCell, Grid2::CellOf({1, 2}), PrivateCell(cube)}) {
    EXPECT_FALSE(Grid3::CoordinatesOf(cell)) << cell;
  }
  EXPECT_FALSE(Grid2::CoordinatesOf(cube));
}

TEST(Grid, APositionWithANanHasNoCell) {
  const absl::Status refusal = client::CheckCell(Cubes().CellAt({1, kNan, 1}), true);
  EXPECT_NE(refusal.ToString().find("NaN"), std::string::npos) << refusal;
  EXPECT_TRUE(absl::IsInvalidArgument(Squares().Within({kNan, 0}, 1).status()));
}

TEST(Grid, WhatIsBeyondTakesTheEdge) {
  const Cell edge = Grid3::CellOf({0, Grid3::kMaxCoordinate, Grid3::kMinCoordinate});
  EXPECT_EQ(Cubes().CellAt({0, kInfinity, -1e300}), edge);
  EXPECT_EQ(Grid3::CellOf({0, INT32_MAX, INT32_MIN}), edge);
  EXPECT_EQ(Cubes().Within({0, kInfinity, -1e300}, 0).value(), std::vector{edge});
  EXPECT_EQ(
      Squares().Within({kInfinity, 5}, 6).value(),
      Cells({{Grid2::kMaxCoordinate, -1}, {Grid2::kMaxCoordinate, 0}, {Grid2::kMaxCoordinate, 1}}));
}

TEST(Grid, WithinMeasuresToTheNearestPointOfACell) {
  EXPECT_EQ(Squares().Within({-5, 5}, 4).value(), Cells({{-1, 0}}));
  EXPECT_EQ(Squares().Within({-5, 5}, 7).value(),
            Cells({{-1, 0}, {-2, 0}, {0, 0}, {-1, -1}, {-1, 1}}));
  EXPECT_EQ(Squares().Within({-5, 5}, 7.1).value().size(), 9U);
  EXPECT_EQ(Cubes().Within({16, 16, 16}, 17).value().size(), 7U);
  EXPECT_EQ(Cubes().Within({16, 16, 16}, 23).value().size(), 19U);
  EXPECT_EQ(Cubes().Within({16, 16, 16}, 28).value().size(), 27U);
}

TEST(Grid, RefusesBadSidesAndDistances) {
  for (const double side : {0.0, -1.0, kNan, kInfinity}) {
    EXPECT_FALSE(Grid2::Create(side).ok()) << side;
  }
  EXPECT_GT(Squares().Within({0, 0}, 710).value().size(), kMaxViewCells - 500);
  for (const double distance : {-1.0, kNan, 730.0, 1e12, kInfinity}) {
    EXPECT_FALSE(Squares().Within({0, 0}, distance).ok()) << distance;
  }
  EXPECT_FALSE(GridView(Squares(), 5, -1).MoveTo({0, 0}).ok());
  EXPECT_FALSE(GridView(Squares(), -1, 5).MoveTo({0, 0}).ok());
  EXPECT_FALSE(GridView(Squares(), 5, kInfinity).MoveTo({0, 0}).ok());
}

TEST(GridView, ACellEntersAtTheDistanceAndLeavesBeyondTheMargin) {
  GridView view(Squares(), 2, 2);
  EXPECT_TRUE(view.MoveTo({7, 5}).value());
  EXPECT_EQ(view.cells(), Cells({{0, 0}}));
  EXPECT_TRUE(view.MoveTo({8.5, 5}).value());
  for (const double x : {7.0, 8.5, 6.5, 13.5}) {
    EXPECT_FALSE(view.MoveTo({x, 5}).value()) << x;
    EXPECT_EQ(view.cells(), Cells({{0, 0}, {1, 0}}));
  }
  EXPECT_TRUE(view.MoveTo({5.5, 5}).value());
  EXPECT_EQ(view.cells(), Cells({{0, 0}}));
  EXPECT_TRUE(view.MoveTo({-995, 5}).value());
  EXPECT_EQ(view.cells(), Cells({{-100, 0}}));
}

TEST(GridTiers, KeepsEachCellWithinItsRingAndMarginAndChangesSeldom) {
  constexpr double kMargin = 8;
  const std::vector<GridRing> rings = {{12}, {40, 2}};
  GridTiers<2> view(Squares(), rings, kMargin);
  int changes = 0;
  for (int step = 0; step < 100; ++step) {
    const Grid2::Position position = {0.8 * step, -0.6 * step};
    changes += view.MoveTo(position).value() ? 1 : 0;
    std::vector<Cell> cells;
    for (size_t i = 0; i < rings.size(); ++i) {
      const Tier& tier = view.tiers().at(i);
      ASSERT_EQ(tier.max_rate, rings[i].max_rate);
      cells.insert(cells.end(), tier.cells.begin(), tier.cells.end());
      std::ranges::sort(cells);
      ASSERT_TRUE(std::ranges::includes(cells, *Squares().Within(position, rings[i].distance)));
      ASSERT_TRUE(
          std::ranges::includes(*Squares().Within(position, rings[i].distance + kMargin), cells));
    }
  }
  EXPECT_NEAR(changes, 22, 3);
  const std::vector<Tier> before = view.tiers();
  EXPECT_FALSE(view.MoveTo({kNan, 0}).ok());
  EXPECT_EQ(view.tiers(), before);
  EXPECT_FALSE(GridTiers<2>(Squares(), {{40}, {12}}, 0).MoveTo({0, 0}).ok());
  EXPECT_FALSE(GridTiers<2>(Squares(), {}, 0).MoveTo({0, 0}).ok());
  EXPECT_FALSE(GridTiers<2>(Squares(), rings, -1).MoveTo({0, 0}).ok());
}

}  // namespace
}  // namespace mirrorbus
