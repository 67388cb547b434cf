// The crowd on mirrorbus. The world is 30 by 30 cells, and a view is 3 by 3 of them.
#include <algorithm>
#include <memory>
#include <random>
#include <span>

#include "swarm_mirrorbus.h"
#include "tests/bench/crowd/audience.h"

namespace mirrorbus::bench {
namespace {

constexpr std::string_view kTopic = "crowd";
constexpr SwarmShape kCrowdSwarm = {.entities = 100'000, .moves = 10'000};
constexpr Cell kSide = 30;
constexpr Cell kViewSide = 3;

// From 1, since cell 0 is in every view. Views wrap round the edges, so that all are the same size.
Cell CellAt(Cell column, Cell row) { return 1 + column % kSide + kSide * (row % kSide); }

Cell CellOf(const Entity& entity) {
  const auto strip = [](float position) {
    return std::min(static_cast<Cell>((position + kExtent) / (2 * kExtent) * kSide), kSide - 1);
  };
  return CellAt(strip(entity.x), strip(entity.y));
}

void Publish(const CrowdStage& stage, std::span<Entity> final_entities) {
  Swarm swarm(kCrowdSwarm);
  Bus bus = CountedBus(stage, kFromPublisher, kToPublisher);
  Publisher publisher = bus.Publish<swarm::Drone>(kTopic).value();
  auto& drones = publisher.Collection<swarm::Drone>();
  const auto put = [&](const Entity& e) {
    return drones
        .Put({e.id, e.x, e.y, e.z, e.vx, e.vy, e.vz, e.yaw, e.hp, e.kind, e.flags, e.owner,
              std::string(e.Name())},
             CellOf(e))
        .value();
  };
  std::vector<EntityId> ids(kCrowdSwarm.entities);
  std::ranges::transform(swarm.entities(), ids.begin(), put);
  Check(publisher.Commit(swarm.tick()));
  Check(publisher.WaitAcked(kPatience));

  const auto tick = [&] {
    swarm.Step();
    for (const uint32_t place : swarm.moved()) {
      const Entity& entity = swarm.entities()[place];
      auto drone = drones.Edit(ids[place]);
      drone.set_x(entity.x).set_y(entity.y).set_z(entity.z);
      if (const Cell cell = CellOf(entity); cell != drone.InCell()) drone.MoveToCell(cell);
    }
    for (const uint32_t place : swarm.created()) {
      drones.Remove(ids[place]);
      ids[place] = put(swarm.entities()[place]);
    }
    Check(publisher.Commit(swarm.tick()));
  };
  stage.Perform(tick, [&](std::chrono::milliseconds timeout) { bus.Poll(timeout); });
  std::ranges::copy(swarm.entities(), final_entities.begin());
  stage.board.final_tick = swarm.tick();
  while (true) bus.Poll(std::chrono::seconds(1));
}

void Subscribe(const CrowdStage& stage, std::span<const Entity> final_entities) {
  Audience audience(stage);
  std::mt19937 random;
  std::vector<std::vector<Cell>> views(stage.shape.subscribers);
  for (std::vector<Cell>& view : views) {
    const Cell column = random() % kSide;
    const Cell row = random() % kSide;
    for (Cell n = 0; n < kViewSide * kViewSide; ++n) {
      view.push_back(CellAt(column + n % kViewSide, row + n / kViewSide));
    }
    audience.Add<swarm::Drone>(kTopic, {.view = view});
  }
  audience.AwaitTick(1);
  stage.board.gathered = true;
  while (stage.board.final_tick == 0) audience.Step();
  audience.AwaitTick(stage.board.final_tick);

  std::vector<std::vector<Entity>> cells(1 + kSide * kSide);
  for (const Entity& entity : final_entities) cells[CellOf(entity)].push_back(entity);
  for (size_t i = 0; i < views.size(); ++i) {
    const auto& drones = audience.mirror(i).Collection<swarm::Drone>();
    size_t expected = 0;
    bool equal = audience.mirror(i).stats().divergences == 0;
    for (const Cell cell : views[i]) {
      expected += cells[cell].size();
      for (const Entity& entity : cells[cell]) {
        const auto drone = drones.Find(entity.id);
        equal = equal && drone && drone->InCell() == cell && Matches(*drone, entity, 0);
      }
    }
    if (!equal || drones.size() != expected) {
      throw std::runtime_error("a mirror differs from the publisher, or had to be repaired");
    }
  }
}

}  // namespace

CrowdSystem OurCrowd() {
  const auto end = std::make_shared<examples::Shared<Entity>>(kCrowdSwarm.entities);
  return {kCrowdShape, RunCrowdBroker,
          [end](const CrowdStage& stage) { Publish(stage, end->all()); },
          [end](const CrowdStage& stage) { Subscribe(stage, end->all()); }};
}

}  // namespace mirrorbus::bench
