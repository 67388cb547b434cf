// Sets of cells, as views list them.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "mirrorbus/entity.h"

namespace mirrorbus::state {

// Ascending, with no repeats.
using CellSet = std::vector<Cell>;

// In a set, this stands for every cell that is not private. No entity is in it.
inline constexpr Cell kPublicCells = kMaxCell + 1;
// An application's cells, cell 0 and the client's own.
inline constexpr size_t kMaxSetCells = kMaxViewCells + 2;

// A lazy value's cell. It is only in the view of a subscriber that names it and sees its key.
inline Cell LazyCell(uint64_t hash) { return kPublicCells | (hash & kMaxCell) | 1; }
inline bool IsLazy(Cell cell) { return cell > kPublicCells && cell < PrivateCell(0); }

// Not covered by kPublicCells. Lazy cells count as private.
inline bool IsPrivate(Cell cell) { return cell > kPublicCells; }
inline bool IsClientCell(Cell cell) { return cell >= PrivateCellOf({}); }

inline bool Covers(std::span<const Cell> set, Cell cell) {
  return std::binary_search(set.begin(), set.end(), cell) ||
         (!IsPrivate(cell) && std::binary_search(set.begin(), set.end(), kPublicCells));
}

// What a frame says of its receiver's view.
struct ViewChange {
  std::span<const Cell> view;
  std::span<const Cell> entered;  // The cells whose entities the frame brings whole.
  // Whether what the receiver holds of the cell must go.
  bool Unloads(Cell cell) const { return !Covers(view, cell) || Covers(entered, cell); }
};

inline CellSet MakeCellSet(std::vector<Cell> cells) {
  std::sort(cells.begin(), cells.end());
  cells.erase(std::unique(cells.begin(), cells.end()), cells.end());
  return cells;
}

}  // namespace mirrorbus::state
