// The names that the guide's C++ statements use without declaring them. Nothing here is linked.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "game_mirrorbus.h"
#include "list_mirrorbus.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "mirrorbus/grid.h"
#include "voxel_mirrorbus.h"

using namespace mirrorbus;
using namespace std::chrono_literals;

extern absl::Status status;
extern Bus bus;
extern Mirror mirror;
extern Publisher topic, world;
extern EntityId id;
extern Cell cell;
extern double x, y, z;
extern bool running;
extern std::string key;

// The application's own code.
struct Sprite {
  explicit Sprite(const char* file);
  void MoveTo(float to);
};
void Draw(float at);
void Show(std::string_view text);
void TestHit(voxel::mb::Pos target);
void ShowDamage(int points);
void Load(Cell viewed);
void Unload(Cell unviewed);
void Charge(uint64_t idempotency_key, int64_t price, std::function<void(absl::Status)> done);
absl::Status Deliver(Transaction& tx);
Publisher OpenDocument(const std::string& name);
bool StillMakeSense(const std::vector<PendingWrite>& writes);
bool Invited(const std::string& credential);
absl::StatusOr<std::string> FetchToken();
std::string NewTicket();
