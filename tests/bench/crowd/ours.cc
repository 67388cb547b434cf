// The crowd on mirrorbus. The world is 30 by 30 cells, and a view is 3 by 3 of them.
#include "tests/bench/systems/ours.h"

#include <algorithm>
#include <random>

#include "swarm_mirrorbus.h"
#include "tests/bench/crowd/crowd.h"
#include "tests/bench/crowd/ready_set.h"
#include "tests/bench/roles/roles.h"
#include "tests/support/tapped_bus.h"

namespace mirrorbus::bench {
namespace {

constexpr std::string_view kTopic = "crowd";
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

Bus CountedBus(const CrowdStage& stage, Leg sent, Leg received) {
  return test::TappedBus(stage.endpoint, [&board = stage.board, sent, received](
                                             test::Direction way, const wire::Message& message) {
    board.Count(way == test::Direction::kSent ? sent : received,
                message.envelope.size() + message.piece.size());
  });
}

void Publish(const CrowdStage& stage) {
  Swarm swarm(kCrowdShape);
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
  std::vector<EntityId> ids(kCrowdShape.entities);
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
  std::ranges::copy(swarm.entities(), stage.final_entities.begin());
  stage.board.final_tick = swarm.tick();
  while (true) bus.Poll(std::chrono::seconds(1));
}

class Audience {
 public:
  explicit Audience(const CrowdStage& stage) {
    std::mt19937 random;
    members_.reserve(kCrowdSubscribers);
    for (size_t i = 0; i < kCrowdSubscribers; ++i) {
      const Cell column = random() % kSide;
      const Cell row = random() % kSide;
      std::vector<Cell> view(kViewSide * kViewSide);
      for (Cell n = 0; n < view.size(); ++n) {
        view[n] = CellAt(column + n % kViewSide, row + n / kViewSide);
      }
      Bus bus = CountedBus(stage, kFromSubscribers, kToSubscribers);
      Mirror mirror = bus.Subscribe<swarm::Drone>(kTopic, {.view = view}).value();
      mirror.OnCommit([&board = stage.board](const CommitInfo&, bool) { ++board.frames; });
      ready_.Add(bus.fd(), i);
      members_.push_back({std::move(view), std::move(bus), std::move(mirror)});
    }
  }

  void Step() {
    const Clock::time_point now = Clock::now();
    Clock::time_point next = now + kCheckEvery;
    for (size_t i = 0; i < kCrowdSubscribers; ++i) {
      if (deadlines_[i] <= now) Poll(i);
      next = std::min(next, deadlines_[i]);
    }
    ready_.Wait(std::chrono::ceil<std::chrono::milliseconds>(std::max(next, now) - now),
                [this](size_t i) { Poll(i); });
  }

  void AwaitTick(uint64_t tick) {
    for (const Member& member : members_) {
      const Mirror& mirror = member.mirror;
      while (mirror.state() != MirrorState::kVerified || mirror.last_commit().tick < tick) Step();
    }
  }

  void Compare(std::span<const Entity> entities) {
    std::vector<std::vector<Entity>> cells(1 + kSide * kSide);
    for (const Entity& entity : entities) cells[CellOf(entity)].push_back(entity);
    for (Member& member : members_) {
      const auto& drones = member.mirror.Collection<swarm::Drone>();
      size_t expected = 0;
      bool equal = member.mirror.stats().divergences == 0;
      for (const Cell cell : member.view) {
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

 private:
  struct Member {
    std::vector<Cell> view;
    Bus bus;
    Mirror mirror;
  };

  void Poll(size_t index) {
    Member& member = members_[index];
    member.bus.Poll();
    if (member.mirror.state() == MirrorState::kFailed) Check(member.mirror.status());
    deadlines_[index] = member.bus.NextDeadline();
  }

  ReadySet ready_;
  std::vector<Member> members_;
  std::array<Clock::time_point, kCrowdSubscribers> deadlines_{};
};

void Subscribe(const CrowdStage& stage) {
  Audience audience(stage);
  audience.AwaitTick(1);
  stage.board.gathered = true;
  while (stage.board.final_tick == 0) audience.Step();
  audience.AwaitTick(stage.board.final_tick);
  audience.Compare(stage.final_entities);
}

}  // namespace

CrowdSystem OurCrowd() {
  return {[](const CrowdStage& stage) {
            Ours().run_relay({stage.endpoint, stage.endpoint});
          },
          Publish, Subscribe};
}

}  // namespace mirrorbus::bench
