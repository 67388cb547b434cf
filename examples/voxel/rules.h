// The world's shape and its rules of movement. The server runs them for real, and a client runs
// them to predict. A `World` is anything with `Block At(Pos) const`.
#pragma once

#include <stdexcept>
#include <string_view>

#include "mirrorbus/grid.h"
#include "voxel_mirrorbus.h"

namespace voxel {

using mb::Aim;
using mb::Block;
using mb::Facing;
using mb::Pos;
using mirrorbus::Cell;

inline constexpr std::string_view kTopic = "voxel/world";

inline constexpr int kChunkSide = 32;
inline constexpr size_t kChunkBlocks = size_t{kChunkSide} * kChunkSide * kChunkSide;
// The world is two chunks tall, with bedrock at kFloor and only air from kSky up.
inline constexpr int kFloor = -kChunkSide;
inline constexpr int kSky = kChunkSide;
inline constexpr size_t kBlockKinds = static_cast<size_t>(Block::Bedrock) + 1;

inline void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}
template <class T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

inline const mirrorbus::Grid3& ChunkGrid() {
  static const auto grid = Check(mirrorbus::Grid3::Create(kChunkSide));
  return grid;
}
inline mirrorbus::Grid3::Position Centre(Pos pos) {
  return {pos.x + 0.5, pos.y + 0.5, pos.z + 0.5};
}
inline Cell CellOf(Pos pos) { return ChunkGrid().CellAt(Centre(pos)); }
inline size_t IndexInChunk(Pos pos) {
  const auto inside = [](int value) { return static_cast<size_t>(value) % kChunkSide; };
  return (inside(pos.y) * kChunkSide + inside(pos.z)) * kChunkSide + inside(pos.x);
}

// What can be dug, carried and placed.
inline bool IsItem(Block block) { return block != Block::Air && block < Block::Bedrock; }

inline Pos Above(Pos pos) { return {pos.x, pos.y + 1, pos.z}; }
inline Pos Below(Pos pos) { return {pos.x, pos.y - 1, pos.z}; }

struct Pose {
  Pos pos;
  Facing facing = Facing::North;

  Pos Ahead() const {
    return {pos.x + (facing == Facing::East) - (facing == Facing::West), pos.y,
            pos.z + (facing == Facing::South) - (facing == Facing::North)};
  }
  bool operator==(const Pose&) const = default;
};

template <class World>
Pos Fall(const World& world, Pos pos) {
  while (world.At(Below(pos)) == Block::Air) --pos.y;
  return pos;
}

// Everything that walks is one block tall, climbs one block and falls any way.
template <class World>
Pose Moved(const World& world, Pose pose, const mb::Move& move) {
  pose.facing = move.facing;
  if (move.turn_only) return pose;
  const Pos ahead = pose.Ahead();
  if (world.At(ahead) == Block::Air) {
    pose.pos = Fall(world, ahead);
  } else if (world.At(Above(ahead)) == Block::Air && world.At(Above(pose.pos)) == Block::Air) {
    pose.pos = Above(ahead);
  }
  return pose;
}

}  // namespace voxel
