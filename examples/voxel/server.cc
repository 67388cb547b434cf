#include "examples/voxel/server.h"

namespace voxel {
namespace {

constexpr std::chrono::milliseconds kTick{50};
constexpr uint64_t kDropLifeTicks = std::chrono::minutes(5) / kTick;
constexpr double kViewDistance = 40;
constexpr double kViewMargin = 8;
constexpr uint16_t kStartingBricks = 20;
constexpr int kMobsPerChunk = 3;
constexpr unsigned kTicksPerMobStep = 12;

template <class Editor>
void MoveTo(Editor entity, Pos pos) {
  entity.set_pos(pos);
  entity.MoveToCell(CellOf(pos));
}

}  // namespace

// The server assigns the views. A player and the chunks around it then move in one commit, however
// many steps that commit holds, and a modified client sees no further than any other.
Server::Server(std::string_view broker)
    : bus_(Check(mirrorbus::Bus::ViaBroker(broker))),
      world_(Check(bus_.Publish<Chunk, Player, Mob, Drop, Inventory, Dug>(
          kTopic, {.authority = true, .assign_views = true, .events = true}))) {
  world_.OnJoin([this](ClientId client) { Join(client); });
  world_.OnLeave([this](ClientId client) { Leave(client); });
  world_.OnViewed([this](Cell cell, bool viewed) { viewed ? Load(cell) : Unload(cell); });

  world_.OnInput<Move>(
      [this](ClientId client, mb::MoveView move) { OnMove(seats_.at(client), move.ToValue()); });
  world_.OnInput<Dig>(
      [this](ClientId client, mb::DigView dig) { OnDig(seats_.at(client), dig.aim()); });
  world_.OnInput<Place>(
      [this](ClientId client, mb::PlaceView place) { OnPlace(seats_.at(client), place.aim()); });
  world_.OnInput<Toss>(
      [this](ClientId client, mb::TossView toss) { OnToss(seats_.at(client), toss.item()); });
  world_.OnInput<Hold>([this](ClientId client, mb::HoldView hold) {
    if (IsItem(hold.item())) players_.Edit(seats_.at(client).player).set_held(hold.item());
  });
}

void Server::Update() {
  bus_.Poll();
  const auto now = std::chrono::steady_clock::now();
  if (now < next_tick_) return;
  next_tick_ = now + kTick;
  Tick();
  Check(world_.Commit(++tick_));
}

void Server::Join(ClientId client) {
  // Side by side along the road.
  const Pos pos = Settled({kSpawn.x + 2 * static_cast<int>(seats_.size()), kSpawn.y, kSpawn.z});
  std::vector<uint16_t> counts(kBlockKinds);
  counts[static_cast<size_t>(Block::Brick)] = kStartingBricks;
  const Seat seat = {
      .player = Check(players_.Put({.pos = pos}, CellOf(pos))),
      .inventory = Check(inventories_.Put({.counts = counts}, mirrorbus::PrivateCellOf(client))),
      .view = {ChunkGrid(), kViewDistance, kViewMargin}};
  Check(world_.SetPlayer(client, seat.player));
  seats_.emplace(client, seat);
}

void Server::Leave(ClientId client) {
  players_.Remove(seats_.at(client).player);
  inventories_.Remove(seats_.at(client).inventory);
  seats_.erase(client);
}

void Server::Load(Cell cell) {
  const auto at = mirrorbus::Grid3::CoordinatesOf(cell);
  if (!at) return;
  const Pos corner = {(*at)[0] * kChunkSide, (*at)[1] * kChunkSide, (*at)[2] * kChunkSide};
  if (corner.y < kFloor || corner.y >= kSky) return;
  Check(chunks_.Put({.cell = cell, .blocks = terrain_.ChunkFrom(corner)}, cell));

  std::uniform_int_distribution<int> inside(0, kChunkSide - 1);
  for (int i = 0; i < kMobsPerChunk; ++i) {
    const Pos pos = Settled({corner.x + inside(random_), kSky, corner.z + inside(random_)});
    if (CellOf(pos) == cell) Check(mobs_.Put({.pos = pos}, cell));
  }
}

void Server::Unload(Cell cell) {
  chunks_.Remove(cell);
  for (const auto mob : mobs_) {
    if (mob.InCell() == cell) mobs_.Remove(mob.Id());
  }
}

void Server::OnMove(const Seat& seat, const mb::Move& move) {
  if (move.facing > Facing::West) return;
  const Pose pose = Moved(terrain_, PoseOf(seat), move);
  MoveTo(players_.Edit(seat.player).set_facing(pose.facing), pose.pos);
  PickUp(seat);
}

// Ahead is the wall if there is one, and otherwise the ground.
void Server::OnDig(const Seat& seat, Aim aim) {
  const Pose pose = PoseOf(seat);
  Pos target = aim == Aim::Below ? pose.pos : pose.Ahead();
  if (terrain_.At(target) == Block::Air) target = Below(target);
  const Block block = terrain_.At(target);
  if (!IsItem(block)) return;
  SetBlock(target, Block::Air);
  DropItem(target, block);
  Check(world_.Emit<Dug>({.block = block}, {.cell = CellOf(target)}));
}

// Ahead fills a hole before it builds a wall. Below lifts the player onto the new block.
void Server::OnPlace(const Seat& seat, Aim aim) {
  const Pose pose = PoseOf(seat);
  Pos target = aim == Aim::Below ? pose.pos : pose.Ahead();
  if (terrain_.At(target) != Block::Air) return;
  if (aim == Aim::Below && terrain_.At(Above(target)) != Block::Air) return;
  if (terrain_.At(Below(target)) == Block::Air) target = Below(target);
  const Block held = players_.Find(seat.player)->held();
  if (target.y < kSky && AddToInventory(seat, held, -1)) SetBlock(target, held);
}

void Server::OnToss(const Seat& seat, Block item) {
  const Pos ahead = PoseOf(seat).Ahead();
  if (terrain_.At(ahead) == Block::Air && AddToInventory(seat, item, -1)) DropItem(ahead, item);
}

void Server::Tick() {
  for (const auto drop : drops_) {
    if (tick_ >= drop.expires_at_tick()) {
      drops_.Remove(drop.Id());
    } else {
      MoveTo(drops_.Edit(drop.Id()), Settled(drop.pos()));
    }
  }
  Wander();
  for (auto& [client, seat] : seats_) {
    const Pos pos = PoseOf(seat).pos;
    MoveTo(players_.Edit(seat.player), pos);
    PickUp(seat);
    if (Check(seat.view.MoveTo(Centre(pos)))) Check(world_.AssignView(client, seat.view.cells()));
  }
}

void Server::Wander() {
  for (const auto mob : mobs_) {
    if (random_() % kTicksPerMobStep != 0) continue;
    const mb::Move move = {.facing = static_cast<Facing>(random_() % 4)};
    const Pos pos = Moved(terrain_, {Settled(mob.pos())}, move).pos;
    // Unload would never find one that strayed outside.
    if (IsLoaded(CellOf(pos))) MoveTo(mobs_.Edit(mob.Id()), pos);
  }
}

// Settled, since an earlier input of this tick may have dug or built where the player stands.
Pose Server::PoseOf(const Seat& seat) const {
  const auto player = *players_.Find(seat.player);
  return {Settled(player.pos()), player.facing()};
}

Pos Server::Settled(Pos pos) const {
  while (terrain_.At(pos) != Block::Air) ++pos.y;
  return Fall(terrain_, pos);
}

void Server::SetBlock(Pos pos, Block block) {
  terrain_.Set(pos, block);
  // Only the changed part of the vector travels.
  if (auto chunk = chunks_.Edit(CellOf(pos))) chunk.set_blocks_at(IndexInChunk(pos), block);
}

void Server::DropItem(Pos pos, Block item) {
  Check(drops_.Put({.pos = pos, .item = item, .expires_at_tick = tick_ + kDropLifeTicks},
                   CellOf(pos)));
}

void Server::PickUp(const Seat& seat) {
  const Pos pos = PoseOf(seat).pos;
  for (const auto drop : drops_) {
    if (drop.pos() == pos && AddToInventory(seat, drop.item(), 1)) drops_.Remove(drop.Id());
  }
}

bool Server::AddToInventory(const Seat& seat, Block item, int amount) {
  if (!IsItem(item)) return false;
  auto inventory = inventories_.Edit(seat.inventory);
  const int count = inventory.counts()[static_cast<size_t>(item)] + amount;
  if (count < 0 || count > UINT16_MAX) return false;
  inventory.set_counts_at(static_cast<size_t>(item), static_cast<uint16_t>(count));
  return true;
}

}  // namespace voxel
