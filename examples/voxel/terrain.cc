#include "examples/voxel/terrain.h"

#include <algorithm>
#include <cmath>

namespace voxel {
namespace {

constexpr int kTreeHeight = 3;
constexpr int kRoadVerge = 1;

bool OneIn(uint64_t odds, Pos pos) {
  uint64_t hash = 0;
  for (const int value : {pos.x, pos.y, pos.z}) {
    hash = (hash + static_cast<uint32_t>(value) + 1) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 29;
  }
  return hash % odds == 0;
}

// The slopes add up to less than 1, so untouched ground can be walked in any direction.
int GroundHeight(int x, int z) {
  z -= std::clamp(z - kSpawn.z, -kRoadVerge, kRoadVerge);  // The road is level from side to side.
  return static_cast<int>(
      std::lround(4 + 5 * std::sin(x / 13.0) * std::cos(z / 17.0) + 4 * std::sin((x + z) / 29.0)));
}

Block Generate(Pos pos, int ground) {
  if (pos.y <= kFloor) return Block::Bedrock;
  if (pos.y < ground - 2) return OneIn(30, pos) ? Block::Gold : Block::Stone;
  if (pos.y < ground) return Block::Dirt;
  const bool sandy = ground <= 0 || std::abs(pos.z - kSpawn.z) <= kRoadVerge;
  if (pos.y == ground) return sandy ? Block::Sand : Block::Grass;
  const bool tree = !sandy && pos.y <= ground + kTreeHeight && OneIn(40, {pos.x, 0, pos.z});
  return tree ? Block::Wood : Block::Air;
}

}  // namespace

Block Terrain::At(Pos pos) const {
  if (const auto chunk = edits_.find(CellOf(pos)); chunk != edits_.end()) {
    const auto edit = chunk->second.find(IndexInChunk(pos));
    if (edit != chunk->second.end()) return edit->second;
  }
  return Generate(pos, GroundHeight(pos.x, pos.z));
}

std::vector<Block> Terrain::ChunkFrom(Pos corner) const {
  std::vector<Block> blocks(kChunkBlocks);
  for (int z = corner.z; z < corner.z + kChunkSide; ++z) {
    for (int x = corner.x; x < corner.x + kChunkSide; ++x) {
      const int ground = GroundHeight(x, z);
      for (int y = corner.y; y < corner.y + kChunkSide; ++y) {
        blocks[IndexInChunk({x, y, z})] = Generate({x, y, z}, ground);
      }
    }
  }
  if (const auto chunk = edits_.find(CellOf(corner)); chunk != edits_.end()) {
    for (const auto& [index, block] : chunk->second) blocks[index] = block;
  }
  return blocks;
}

}  // namespace voxel
