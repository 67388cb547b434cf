// The server's blocks: generated from their position, but for those that players changed.
#pragma once

#include <unordered_map>
#include <vector>

#include "examples/voxel/rules.h"

namespace voxel {

// A road with no trees and no steep steps runs east and west through the spawn point.
inline constexpr Pos kSpawn = {16, kSky, 16};

// It holds only the edits, so it answers for any position, whether its chunk is loaded or not.
class Terrain {
 public:
  Block At(Pos pos) const;
  void Set(Pos pos, Block block) { edits_[CellOf(pos)][IndexInChunk(pos)] = block; }
  // The chunk whose lowest corner this is.
  std::vector<Block> ChunkFrom(Pos corner) const;

 private:
  std::unordered_map<Cell, std::unordered_map<size_t, Block>> edits_;
};

}  // namespace voxel
