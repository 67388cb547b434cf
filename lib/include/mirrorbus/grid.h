// Cells for worlds that are laid out in squares or cubes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/tier.h"

namespace mirrorbus {

// Square or cube k spans from k * side up to, but not including, (k + 1) * side on each axis. Its
// cell is at least 2^60, so smaller cells stay free for other uses, and 2D and 3D cells never meet.
// A position beyond the grid counts as on its edge.
template <size_t N>
class Grid {
 public:
  static_assert(N == 2 || N == 3);
  using Position = std::array<double, N>;
  using Coordinates = std::array<int32_t, N>;

  static constexpr int kBitsPerAxis = 60 / N;
  static constexpr int32_t kMaxCoordinate = (1 << (kBitsPerAxis - 1)) - 1;
  static constexpr int32_t kMinCoordinate = -kMaxCoordinate - 1;

  // The side must be positive and finite.
  static absl::StatusOr<Grid> Create(double side);

  // For a position with a NaN it gives a reserved cell, which writes and views refuse.
  Cell CellAt(const Position& position) const;
  // Coordinates beyond the grid take the nearer end.
  static Cell CellOf(const Coordinates& coordinates);
  // Nothing for a cell that is not of this kind of grid.
  static std::optional<Coordinates> CoordinatesOf(Cell cell);

  // The cells that come within `distance` of a position, in ascending order. Fails for a NaN, and
  // for a distance that is negative or takes in more than kMaxViewCells.
  absl::StatusOr<std::vector<Cell>> Within(const Position& position, double distance) const;

 private:
  explicit Grid(double side) : side_(side) {}
  Position InSides(const Position& position) const;

  double side_;
};

// The view of something that moves. A cell enters within `distance` and leaves only beyond
// `distance + margin`, so that pacing at an edge does not load and unload it over and over.
//   if (view.MoveTo({x, y}).value()) status = mirror.SetView(view.cells());
template <size_t N>
class GridView {
 public:
  GridView(Grid<N> grid, double distance, double margin)
      : grid_(grid), distance_(distance), margin_(margin) {}

  // Whether cells() changed. Fails, changing nothing, for a margin that is negative or NaN, and
  // where Grid::Within would for either distance.
  absl::StatusOr<bool> MoveTo(const typename Grid<N>::Position& position);
  // In ascending order. Empty before the first move.
  const std::vector<Cell>& cells() const { return cells_; }

 private:
  Grid<N> grid_;
  double distance_;
  double margin_;
  std::vector<Cell> cells_;
};

// One tier of a GridTiers: the cells within `distance` that no earlier tier has.
struct GridRing {
  double distance = 0;
  double max_rate = 0;  // As in Tier.
};

// The tiers of something that moves. A cell within a ring's distance is in that tier or an earlier
// one, and a cell beyond `distance + margin` is not. The tiers change only after a move of half the
// margin, since each change costs a frame that brings them all.
//   if (tiers.MoveTo({x, y}).value()) status = mirror.SetTiers(tiers.tiers());
template <size_t N>
class GridTiers {
 public:
  GridTiers(Grid<N> grid, std::vector<GridRing> rings, double margin)
      : grid_(grid), rings_(std::move(rings)), margin_(margin) {}

  // Whether tiers() changed. Fails, changing nothing, as GridView::MoveTo does, and unless there
  // are 1 to kMaxTiers rings whose distances rise.
  absl::StatusOr<bool> MoveTo(const typename Grid<N>::Position& position);
  // One for each ring. Empty before the first move.
  const std::vector<Tier>& tiers() const { return tiers_; }

 private:
  Grid<N> grid_;
  std::vector<GridRing> rings_;
  double margin_;
  typename Grid<N>::Position centre_{};  // Of the present tiers.
  std::vector<Tier> tiers_;
};

using Grid2 = Grid<2>;
using Grid3 = Grid<3>;

}  // namespace mirrorbus
