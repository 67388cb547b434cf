// The game's authority. It does not know whether a player shares its process.
#pragma once

#include <chrono>
#include <map>
#include <random>

#include "examples/voxel/terrain.h"
#include "mirrorbus/bus.h"

namespace voxel {

class Server {
 public:
  explicit Server(std::string_view broker);
  Server(const Server&) = delete;  // Callbacks hold its address.
  Server& operator=(const Server&) = delete;

  // Takes what has arrived, and commits a tick if one is due. It never blocks.
  void Update();
  bool IsLoaded(Cell chunk) const { return chunks_.Find(chunk).has_value(); }

 private:
  using ClientId = mirrorbus::ClientId;
  struct Seat {
    mirrorbus::EntityId player;
    mirrorbus::EntityId inventory;
    mirrorbus::GridView<3> view;
  };

  void Join(ClientId client);
  void Leave(ClientId client);
  void Load(Cell cell);
  void Unload(Cell cell);

  void OnMove(const Seat& seat, const mb::Move& move);
  void OnDig(const Seat& seat, Aim aim);
  void OnPlace(const Seat& seat, Aim aim);
  void OnToss(const Seat& seat, Block item);

  void Tick();
  void Wander();

  Pose PoseOf(const Seat& seat) const;
  Pos Settled(Pos pos) const;
  void SetBlock(Pos pos, Block block);
  void DropItem(Pos pos, Block item);
  void PickUp(const Seat& seat);
  bool AddToInventory(const Seat& seat, Block item, int amount);

  mirrorbus::Bus bus_;
  mirrorbus::Publisher world_;
  mirrorbus::PublishedCollection<Chunk>& chunks_ = world_.Collection<Chunk>();
  mirrorbus::PublishedCollection<Player>& players_ = world_.Collection<Player>();
  mirrorbus::PublishedCollection<Mob>& mobs_ = world_.Collection<Mob>();
  mirrorbus::PublishedCollection<Drop>& drops_ = world_.Collection<Drop>();
  mirrorbus::PublishedCollection<Inventory>& inventories_ = world_.Collection<Inventory>();

  Terrain terrain_;
  std::map<ClientId, Seat> seats_;
  std::minstd_rand random_;
  uint64_t tick_ = 0;
  std::chrono::steady_clock::time_point next_tick_;
};

}  // namespace voxel
