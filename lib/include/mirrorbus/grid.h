// Cells for worlds that are laid out in squares or cubes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/entity.h"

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

using Grid2 = Grid<2>;
using Grid3 = Grid<3>;

}  // namespace mirrorbus
