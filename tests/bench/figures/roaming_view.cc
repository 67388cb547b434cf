// The memory of a process whose view has roamed a world of 100,000 entities for 1,000 moves, over
// that of one which subscribes to the view where it ended. The view is 3 by 3 of 32 by 32 cells.
// The figure is the larger of those with and without a listener.
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "absl/strings/str_format.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "swarm_mirrorbus.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/loopback.h"

namespace mirrorbus::bench {
namespace {

constexpr std::string_view kRoamedTopic = "world";
constexpr uint32_t kRoamedEntities = 100'000;
constexpr uint32_t kRoamedSide = 32;  // In cells. The world wraps around.
constexpr uint32_t kRoamingViewSide = 3;
constexpr uint32_t kRoamingMoves = 1'000;

Cell RoamedCell(uint32_t column, uint32_t row) {
  return 1 + column % kRoamedSide + row % kRoamedSide * kRoamedSide;
}

// Each move is one cell along a row, or to the next row, so that the view passes over every cell.
std::vector<Cell> ViewAfter(uint32_t moves) {
  const uint32_t row = moves / kRoamedSide;
  std::vector<Cell> cells(size_t{kRoamingViewSide} * kRoamingViewSide);
  for (uint32_t i = 0; i < cells.size(); ++i)
    cells[i] = RoamedCell(moves - row + i % kRoamingViewSide, row + i / kRoamingViewSide);
  return cells;
}

// Resident memory without the program's code, which would swamp that of a view.
double AnonymousBytes() {
  std::ifstream in("/proc/self/smaps_rollup");
  for (std::string word; in >> word;) {
    if (double kibibytes = 0; word == "Anonymous:" && in >> kibibytes) return 1024 * kibibytes;
  }
  throw std::runtime_error("cannot read /proc/self/smaps_rollup");
}

struct RoamedWorld {
  std::atomic<bool> ready;
  std::array<uint32_t, 1 + kRoamedSide * kRoamedSide> entities;  // By cell.
};

void ServeRoamedWorld(const std::string& endpoint, RoamedWorld& world) {
  const Broker broker = Broker::Start({.listen = {endpoint}}).value();
  Bus bus = Bus::ViaBroker(endpoint).value();
  Publisher publisher = bus.Publish<swarm::Drone>(kRoamedTopic).value();
  auto& drones = publisher.Collection<swarm::Drone>();
  const auto square = [](float at) {
    return static_cast<uint32_t>((at + kExtent) / (2 * kExtent) * kRoamedSide);
  };
  const Swarm swarm({kRoamedEntities});
  for (const Entity& e : swarm.entities()) {
    const Cell cell = RoamedCell(square(e.x), square(e.y));
    ++world.entities.at(cell);
    Check(drones
              .Put({e.id, e.x, e.y, e.z, e.vx, e.vy, e.vz, e.yaw, e.hp, e.kind, e.flags, e.owner,
                    std::string(e.Name())},
                   cell)
              .status());
  }
  Check(publisher.Commit(1));
  Check(publisher.WaitAcked(kPatience));
  world.ready = true;
  while (true) bus.Poll(std::chrono::seconds(1));
}

struct Roamed {
  double bytes;  // The growth since before the bus was made.
  double seconds_per_move;
  size_t entities;
};

Roamed Roam(const std::string& endpoint, const RoamedWorld& world, uint32_t first_move,
            bool listens) {
  malloc_trim(0);  // Free memory from the parent would hide growth.
  const double before = AnonymousBytes();
  Bus bus = Bus::ViaBroker(endpoint).value();
  Mirror mirror =
      bus.Subscribe<swarm::Drone>(kRoamedTopic, {.view = ViewAfter(first_move)}).value();
  auto& drones = mirror.Collection<swarm::Drone>();
  size_t heard = 0;
  if (listens) {
    drones.OnChange([&heard](const Change<swarm::Drone>& change) {
      heard += change.kind() == ChangeKind::kAdded ? 1 : -1;
    });
  }
  Check(mirror.WaitVerified(kPatience));
  const Clock::time_point start = Clock::now();
  for (uint32_t move = first_move; move <= kRoamingMoves; ++move) {
    const std::vector<Cell> view = ViewAfter(move);
    Check(mirror.SetView(view));
    const auto arrived = [&] {
      return std::ranges::all_of(view, [&](Cell cell) { return mirror.HasCell(cell); });
    };
    if (!test::RunUntil(
            arrived, [&] { bus.Poll(kCheckEvery); }, kPatience))
      throw std::runtime_error("a view did not arrive");
    size_t expected = 0;
    for (const Cell cell : view) expected += world.entities.at(cell);
    if (drones.size() != expected || (listens && heard != expected))
      throw std::runtime_error("a mirror differs from the publisher");
  }
  if (mirror.stats().baselines != 1) throw std::runtime_error("a mirror started again");
  const double seconds = Seconds(Clock::now() - start);
  return {AnonymousBytes() - before, seconds / kRoamingMoves, drones.size()};
}

Result RoamingViewMemory(const Effort&) {
  const std::string endpoint = test::FreeEndpoint();
  const examples::Shared<RoamedWorld> world;
  std::list<examples::Process> roles;
  roles.emplace_back([&] { ServeRoamedWorld(endpoint, *world); });
  Await(roles, [&] { return world->ready.load(); });
  const auto run = [&](uint32_t first_move, bool listens) {
    const examples::Shared<Roamed> outcome;
    roles.emplace_back([&] { *outcome = Roam(endpoint, *world, first_move, listens); });
    Await(roles, [&] { return roles.back().Ended(); });
    return *outcome;
  };
  Result result{0, ""};
  for (const bool listens : {false, true}) {
    const Roamed roamed = run(0, listens);
    const Roamed fresh = run(kRoamingMoves, listens);
    result.value = std::max(result.value, roamed.bytes / fresh.bytes);
    absl::StrAppendFormat(&result.detail, "%s: %.0f KB, fresh %.0f, %d entities, %.0f us a move; ",
                          listens ? "with a listener" : "without", roamed.bytes / 1e3,
                          fresh.bytes / 1e3, fresh.entities, 1e6 * roamed.seconds_per_move);
  }
  return result;
}

const Figure kRoamingView("roaming_view_memory", {Target::kAtMost, 1.5}, RoamingViewMemory);

}  // namespace
}  // namespace mirrorbus::bench
