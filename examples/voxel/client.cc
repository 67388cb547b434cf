#include "examples/voxel/client.h"

namespace voxel {

// It holds on a gap because a prediction needs a whole commit under it.
Client::Client(std::string_view broker)
    : bus_(Check(mirrorbus::Bus::ViaBroker(broker))),
      mirror_(Check(bus_.Subscribe<Chunk, Player, Mob, Drop, Inventory>(
          kTopic, {.hold_on_gap = true, .join = true}))) {
  // A step that a restarted server has lost is no reason to hold back the later ones.
  mirror_.OnHeld([this] { Check(mirror_.ResumeWrites()); });
}

void Client::Update() {
  bus_.Poll();
  if (mirror_.state() == mirrorbus::MirrorState::kFailed) Check(mirror_.status());
  pending_moves_.erase(pending_moves_.begin(),
                       pending_moves_.upper_bound(mirror_.inputs_included()));
}

void Client::Walk(const mb::Move& move) {
  if (const auto number = Send<Move>(move)) pending_moves_[*number] = move;
}

std::optional<mb::PlayerView> Client::Self() const {
  for (const mirrorbus::LobbyEntry& entry : mirror_.lobby()) {
    if (entry.client == mirror_.client_id() && entry.player) return players_.Find(*entry.player);
  }
  return std::nullopt;
}

std::optional<Pose> Client::Predicted() const {
  const auto self = Self();
  if (!self) return std::nullopt;
  Pose pose = {self->pos(), self->facing()};
  for (const auto& [number, move] : pending_moves_) pose = Moved(*this, pose, move);
  return pose;
}

std::optional<Block> Client::Known(Pos pos) const {
  if (pos.y >= kSky) return Block::Air;
  const auto chunk = chunks_.Find(CellOf(pos));
  if (!chunk || chunk->blocks().size() != kChunkBlocks) return std::nullopt;
  return chunk->blocks()[IndexInChunk(pos)];
}

int Client::Count(Block item) const {
  if (inventories_.empty()) return 0;
  const auto counts = (*inventories_.begin()).counts();  // No other reaches this client.
  const auto index = static_cast<size_t>(item);
  return index < counts.size() ? counts[index] : 0;
}

}  // namespace voxel
