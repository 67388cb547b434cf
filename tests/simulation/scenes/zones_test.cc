// A player walks to and fro between two authorities. The guide quotes Zone and Walker.
#include <array>
#include <cstdlib>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/simulation/scenes/faulty_scene.h"
#include "zones_mirrorbus.h"

namespace mirrorbus::sim {
namespace {

using zones::Step;
using zones::Traveller;

constexpr std::array kZoneNames = {"west", "east"};

std::string ZoneAt(int x) { return kZoneNames[x < 0 ? 0 : 1]; }
void Check(const absl::Status& status) { EXPECT_EQ(status, absl::OkStatus()); }

struct Zone {
  Zone(Bus& bus, size_t index)
      : name(kZoneNames[index]),
        world(bus.Publish<Traveller>(
                     name, {.if_taken = IfTaken::kReplace, .durable = true, .authority = true})
                  .value()),
        neighbour(bus.Subscribe<Traveller>(kZoneNames[1 - index], {.hold_on_gap = true}).value()) {
    world.OnInput<Step>([this](ClientId client, zones::mb::StepView step) {
      auto player = players.Edit(static_cast<uint64_t>(client));
      if (!player || player.zone() != name || step.number() != player.steps() + 1) return;
      player.set_steps(step.number()).set_x(player.x() + step.dx());
      if (ZoneAt(player.x()) != name)
        player.set_zone(ZoneAt(player.x())).set_visit(player.visit() + 1);
    });
  }

  void AdoptArrivals() {
    for (const auto theirs : neighbour.Collection<Traveller>()) {
      const auto ours = players.Find(theirs.client());
      if (theirs.zone() == name && (!ours || ours->visit() < theirs.visit()))
        Check(players.Put(theirs.ToValue()).status());
    }
  }

  const std::string name;
  Publisher world;
  Mirror neighbour;
  PublishedCollection<Traveller>& players = world.Collection<Traveller>();
};

struct Walker {
  void SendSteps() {
    for (auto& [name, mirror] : mirrors) {
      const auto me =
          mirror.Collection<Traveller>().Find(static_cast<uint64_t>(*mirror.client_id()));
      if (!me || me->zone() != name || me->visit() < visit) continue;
      if (std::exchange(visit, me->visit()) != me->visit()) sent = me->steps();
      while (!steps.empty() && steps.front().number <= me->steps()) steps.pop_front();
      for (const zones::mb::Step& step : steps) {
        if (step.number == sent + 1 && mirror.Send<Step>(step).ok()) ++sent;
      }
    }
  }

  std::map<std::string, Mirror> mirrors;
  std::deque<zones::mb::Step> steps;  // Those that no zone is known to have applied.
  uint32_t visit = 0;
  uint64_t sent = 0;
};

class Zones : public FaultyScene {
 protected:
  Zones() {
    for (const size_t index : {0, 1}) {
      StartZone(index);
      Mirror mirror = client_->bus
                          .Subscribe<Traveller>(kZoneNames[index],
                                                {.join = true, .token = "the walker's own secret"})
                          .value();
      mirror.Collection<Traveller>().OnChange(
          [this](const auto& change) { Compare(change.entity()); });
      id_ = static_cast<uint64_t>(*mirror.client_id());
      walker_.mirrors.emplace(kZoneNames[index], std::move(mirror));
    }
  }

  void StartZone(size_t index) {
    if (zones_[index]) programs_[index]->Kill(/*closed=*/true);
    programs_[index] = &Start();
    Zone& zone = zones_[index].emplace(programs_[index]->bus, index);
    zone.world.OnInput<Step>([this, &zone](ClientId, zones::mb::StepView step) {
      const auto player = zone.players.Find(id_);
      in_flight_ +=
          player && player->zone() != zone.name && step.number() > player->steps() ? 1 : 0;
    });
  }

  // Whatever a zone shows is where exactly that many steps lead.
  void Compare(const zones::mb::TravellerView& shown) {
    ASSERT_LT(shown.steps(), model_.size());
    EXPECT_EQ(shown.x(), model_[shown.steps()].x);
    EXPECT_EQ(shown.visit(), model_[shown.steps()].visit);
  }

  void Walk() {
    Place next = model_.back();
    if (std::abs(next.x) > 8) direction_ = next.x > 0 ? -1 : 1;
    const int dx = direction_ * static_cast<int>(1 + dice_.Below(3));
    next.visit += ZoneAt(next.x + dx) != ZoneAt(next.x) ? 1 : 0;
    next.x += dx;
    walker_.steps.push_back({.number = model_.size(), .dx = dx});
    model_.push_back(next);
  }

  // The first handover always has a reconnection in it.
  void Disturb(size_t leaving) {
    const uint64_t fault = handovers_++ == 0 ? 0 : dice_.Below(6);
    if (fault <= 1) CutClient();
    if (fault == 2) StartZone(leaving);
    if (fault == 3) StartZone(1 - leaving);
    if (fault == 4) RestartBroker(dice_.Below(2));
  }

  void Tick() {
    for (const size_t index : {0, 1}) {
      if (zones_[index]->world.state() == PublisherState::kFailed) StartZone(index);
      Zone& zone = *zones_[index];
      if (zone.world.state() != PublisherState::kLive) continue;
      if (zone.name == ZoneAt(0) && zone.players.empty())
        Check(zone.players.Put({.client = id_, .zone = zone.name}).status());
      zone.AdoptArrivals();
      Check(zone.world.Commit());
      const auto player = zone.players.Find(id_);
      if (player && player->visit() > newest_visit_) {
        newest_visit_ = player->visit();
        Disturb(index);
      }
    }
    walker_.SendSteps();
    RunFor(std::chrono::milliseconds(50));
  }

  struct Place {
    int x = 0;
    uint32_t visit = 1;
  };
  std::vector<Place> model_{1};  // After each number of steps.
  int direction_ = 1;
  uint64_t id_ = 0;
  uint32_t newest_visit_ = 1;
  int handovers_ = 0;
  int in_flight_ = 0;  // Steps that reached a zone after it had handed the player on.
  std::array<Program*, 2> programs_{};
  std::array<std::optional<Zone>, 2> zones_;
  Walker walker_;
};

TEST_P(Zones, NoStepIsLostOrDoubled) {
  constexpr size_t kSteps = 60;
  for (int tick = 0; tick < 4000 && (model_.size() <= kSteps || !walker_.steps.empty()); ++tick) {
    if (model_.size() <= kSteps && walker_.visit != 0) Walk();
    Tick();
  }
  ASSERT_TRUE(walker_.steps.empty()) << "step " << walker_.steps.front().number << " never ran";
  const auto me = walker_.mirrors.at(ZoneAt(model_.back().x)).Collection<Traveller>().Find(id_);
  ASSERT_TRUE(me);
  EXPECT_EQ(me->steps(), kSteps);
  Compare(*me);
  EXPECT_GE(handovers_, 4);
  EXPECT_GT(in_flight_, 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, Zones, testing::Range(1, 13));

}  // namespace
}  // namespace mirrorbus::sim
