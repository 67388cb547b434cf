// One player's side of the game: the mirrored world, with its own moves predicted on top.
#pragma once

#include <optional>

#include "examples/voxel/rules.h"
#include "mirrorbus/bus.h"

namespace voxel {

class Client {
 public:
  explicit Client(std::string_view broker);

  // Takes what has arrived. It never blocks.
  void Update();

  // An input that finds the log full, after a long outage, is dropped like a missed key.
  template <class T>
  void Send(const typename mirrorbus::Traits<T>::Value& input) {
    const absl::Status sent = mirror_.Send<T>(input).status();
    if (!absl::IsResourceExhausted(sent)) Check(sent);
  }
  uint64_t pending_inputs() const { return mirror_.last_write() - mirror_.inputs_included(); }

  // This client's player as it will be after the pending moves. Nothing until it has joined.
  std::optional<mirrorbus::Shown<Player>> Self() const;

  // Nothing where the chunk has not arrived.
  std::optional<Block> Known(Pos pos) const;
  // For the rules: a prediction neither walks nor falls into the unknown.
  Block At(Pos pos) const { return Known(pos).value_or(Block::Bedrock); }
  int Count(Block item) const;
  Block last_dug() const { return last_dug_; }  // By anyone in view. Air at first.

  const mirrorbus::Mirror& mirror() const { return mirror_; }
  const auto& chunks() const { return chunks_; }
  const auto& players() const { return players_; }
  const auto& mobs() const { return mobs_; }
  const auto& drops() const { return drops_; }
  const auto& inventories() const { return inventories_; }

 private:
  mirrorbus::Bus bus_;
  mirrorbus::Mirror mirror_;
  mirrorbus::MirroredCollection<Chunk>& chunks_ = mirror_.Collection<Chunk>();
  mirrorbus::SmoothCollection<Player> players_;
  mirrorbus::SmoothCollection<Mob> mobs_;
  mirrorbus::MirroredCollection<Drop>& drops_ = mirror_.Collection<Drop>();
  mirrorbus::MirroredCollection<Inventory>& inventories_ = mirror_.Collection<Inventory>();
  Block last_dug_ = Block::Air;
};

}  // namespace voxel
