#include "examples/voxel/client.h"

namespace voxel {

Client::Client(std::string_view broker)
    : bus_(Check(mirrorbus::Bus::ViaBroker(broker))),
      mirror_(
          Check(bus_.Subscribe<Chunk, Player, Mob, Drop, Inventory, Dug>(kTopic, {.join = true}))),
      players_(Check(
          mirror_.Smooth<Player>({.position = {mb::PlayerField::pos}, .max_extrapolation = {}}))),
      mobs_(
          Check(mirror_.Smooth<Mob>({.position = {mb::MobField::pos}, .max_extrapolation = {}}))) {
  mirror_.OnEvent<Dug>([this](mb::DugView dug) { last_dug_ = dug.block(); });
  // A step that a restarted server has lost is no reason to hold back the later ones.
  mirror_.OnHeld([this] { Check(mirror_.ResumeWrites()); });
}

void Client::Update() {
  bus_.Poll();
  if (mirror_.state() == mirrorbus::MirrorState::kFailed) Check(mirror_.status());
  mirror_.AdvanceMotion();
}

std::optional<mirrorbus::Shown<Player>> Client::Self() const {
  return mirror_.Replay<Player, Move>([this](mb::PlayerEditor self, mb::MoveView move) {
    const Pose pose = Moved(*this, {self.pos(), self.facing()}, move.ToValue());
    self.set_pos(pose.pos).set_facing(pose.facing);
  });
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
