#include "mirrorbus/grid.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string>
#include <utility>

namespace mirrorbus {
namespace {

// A cell is this tag, above 60 bits that hold the coordinates with the first axis highest.
template <size_t N>
constexpr Cell kTag = N - 1;
constexpr int kTagShift = 60;
static_assert((kTag<3> + 1) << kTagShift <= kMaxCell);

template <size_t N>
bool HasNan(const std::array<double, N>& position) {
  return std::ranges::any_of(position, [](double along) { return std::isnan(along); });
}

template <size_t N>
int32_t Floor(double sides) {
  return static_cast<int32_t>(
      std::clamp<double>(std::floor(sides), Grid<N>::kMinCoordinate, Grid<N>::kMaxCoordinate));
}

template <size_t N>
double SquaredGap(const std::array<double, N>& from, const std::array<int32_t, N>& to) {
  double sum = 0;
  for (size_t axis = 0; axis < N; ++axis) {
    const double gap = std::max({to[axis] - from[axis], from[axis] - (to[axis] + 1), 0.0});
    sum += gap * gap;
  }
  return sum;
}

// Steps through a box in the order of its cells. False after the last.
template <size_t N>
bool Advance(std::array<int32_t, N>& at, const std::array<int32_t, N>& low,
             const std::array<int32_t, N>& high) {
  for (size_t axis = N; axis-- > 0;) {
    if (++at[axis] <= high[axis]) return true;
    at[axis] = low[axis];
  }
  return false;
}

absl::Status TooManyCells() {
  return absl::InvalidArgumentError("the distance takes in more than " +
                                    std::to_string(kMaxViewCells) + " cells");
}

}  // namespace

template <size_t N>
absl::StatusOr<Grid<N>> Grid<N>::Create(double side) {
  if (!std::isfinite(side) || side <= 0) {
    return absl::InvalidArgumentError("a grid's side must be positive and finite");
  }
  return Grid(side);
}

template <size_t N>
typename Grid<N>::Position Grid<N>::InSides(const Position& position) const {
  Position sides{};
  for (size_t axis = 0; axis < N; ++axis) {
    sides[axis] = std::clamp<double>(position[axis] / side_, kMinCoordinate, kMaxCoordinate + 1);
  }
  return sides;
}

template <size_t N>
Cell Grid<N>::CellAt(const Position& position) const {
  if (HasNan(position)) return kMaxCell + 1;
  Coordinates coordinates{};
  std::ranges::transform(InSides(position), coordinates.begin(), Floor<N>);
  return CellOf(coordinates);
}

template <size_t N>
Cell Grid<N>::CellOf(const Coordinates& coordinates) {
  Cell cell = kTag<N>;
  for (const int32_t coordinate : coordinates) {
    const int32_t offset = std::clamp(coordinate, kMinCoordinate, kMaxCoordinate) - kMinCoordinate;
    cell = cell << kBitsPerAxis | static_cast<Cell>(offset);
  }
  return cell;
}

template <size_t N>
std::optional<typename Grid<N>::Coordinates> Grid<N>::CoordinatesOf(Cell cell) {
  if (cell >> kTagShift != kTag<N>) return std::nullopt;
  Coordinates coordinates{};
  for (size_t axis = N; axis-- > 0; cell >>= kBitsPerAxis) {
    coordinates[axis] = static_cast<int32_t>(cell % (Cell{1} << kBitsPerAxis)) + kMinCoordinate;
  }
  return coordinates;
}

template <size_t N>
absl::StatusOr<std::vector<Cell>> Grid<N>::Within(const Position& position, double distance) const {
  if (std::isnan(distance) || distance < 0) {
    return absl::InvalidArgumentError("a distance must be zero or more");
  }
  if (HasNan(position)) return absl::InvalidArgumentError("a position cannot have a NaN");
  const Position centre = InSides(position);
  const double reach = distance / side_;
  Coordinates low{};
  Coordinates high{};
  double box = 1;
  for (size_t axis = 0; axis < N; ++axis) {
    low[axis] = Floor<N>(centre[axis] - reach);
    high[axis] = Floor<N>(centre[axis] + reach);
    box *= high[axis] - low[axis] + 1;
  }
  // A ball fills about half of its box, so this refuses only what the count below would.
  if (box > 4 * kMaxViewCells) return TooManyCells();

  std::vector<Cell> cells;
  Coordinates at = low;
  do {
    if (SquaredGap(centre, at) <= reach * reach) cells.push_back(CellOf(at));
  } while (Advance(at, low, high));
  if (cells.size() > kMaxViewCells) return TooManyCells();
  return cells;
}

template <size_t N>
absl::StatusOr<bool> GridView<N>::MoveTo(const typename Grid<N>::Position& position) {
  if (std::isnan(margin_) || margin_ < 0) {
    return absl::InvalidArgumentError("a view's margin must be zero or more");
  }
  const auto near = grid_.Within(position, distance_);
  if (!near.ok()) return near.status();
  const auto far = grid_.Within(position, distance_ + margin_);
  if (!far.ok()) return far.status();

  std::vector<Cell> kept;
  std::ranges::set_intersection(cells_, *far, std::back_inserter(kept));
  std::vector<Cell> cells;
  std::ranges::set_union(kept, *near, std::back_inserter(cells));
  if (cells == cells_) return false;
  cells_ = std::move(cells);
  return true;
}

template <size_t N>
absl::StatusOr<bool> GridTiers<N>::MoveTo(const typename Grid<N>::Position& position) {
  if (std::isnan(margin_) || margin_ < 0) {
    return absl::InvalidArgumentError("a view's margin must be zero or more");
  }
  if (rings_.empty() || rings_.size() > kMaxTiers) {
    return absl::InvalidArgumentError("a view has 1 to " + std::to_string(kMaxTiers) +
                                      " tiers, not " + std::to_string(rings_.size()));
  }
  const double slack = margin_ / 2;
  double squared_move = 0;
  for (size_t axis = 0; axis < N; ++axis)
    squared_move += (position[axis] - centre_[axis]) * (position[axis] - centre_[axis]);
  if (!tiers_.empty() && squared_move <= slack * slack) return false;

  std::vector<Tier> tiers;
  std::vector<Cell> nearer;
  for (size_t i = 0; i < rings_.size(); ++i) {
    if (i == 0 ? !(rings_[i].distance >= 0) : !(rings_[i].distance > rings_[i - 1].distance))
      return absl::InvalidArgumentError("the distances of tiers must rise, from zero or more");
    auto within = grid_.Within(position, rings_[i].distance + slack);
    if (!within.ok()) return within.status();
    tiers.push_back({{}, rings_[i].max_rate});
    std::ranges::set_difference(*within, nearer, std::back_inserter(tiers.back().cells));
    nearer = *std::move(within);
  }
  centre_ = position;
  if (tiers == tiers_) return false;
  tiers_ = std::move(tiers);
  return true;
}

template class Grid<2>;
template class Grid<3>;
template class GridView<2>;
template class GridView<3>;
template class GridTiers<2>;
template class GridTiers<3>;

}  // namespace mirrorbus
