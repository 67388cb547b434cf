// One player's side of the game: the mirrored world, with its own moves predicted on top.
#pragma once

#include <map>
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
  void Walk(const mb::Move& move);
  template <class T>
  std::optional<uint64_t> Send(const typename mirrorbus::Traits<T>::Value& input) {
    const absl::StatusOr<uint64_t> number = mirror_.Send<T>(input);
    if (absl::IsResourceExhausted(number.status())) return std::nullopt;
    return last_sent_ = Check(number);
  }
  uint64_t pending_inputs() const { return last_sent_ - mirror_.inputs_included(); }

  // This client's player as the server last told it, and as it will be after the pending moves.
  // Nothing until it has joined.
  std::optional<mb::PlayerView> Self() const;
  std::optional<Pose> Predicted() const;

  // Nothing where the chunk has not arrived.
  std::optional<Block> Known(Pos pos) const;
  // For the rules: a prediction neither walks nor falls into the unknown.
  Block At(Pos pos) const { return Known(pos).value_or(Block::Bedrock); }
  int Count(Block item) const;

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
  mirrorbus::MirroredCollection<Player>& players_ = mirror_.Collection<Player>();
  mirrorbus::MirroredCollection<Mob>& mobs_ = mirror_.Collection<Mob>();
  mirrorbus::MirroredCollection<Drop>& drops_ = mirror_.Collection<Drop>();
  mirrorbus::MirroredCollection<Inventory>& inventories_ = mirror_.Collection<Inventory>();

  std::map<uint64_t, mb::Move> pending_moves_;  // By input number.
  uint64_t last_sent_ = 0;
};

}  // namespace voxel
