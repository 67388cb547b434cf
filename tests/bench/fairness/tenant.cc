#include "tests/bench/fairness/tenant.h"

#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "mirrorbus/bus.h"
#include "swarm_mirrorbus.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/row_memory.h"

namespace mirrorbus::bench {
namespace {

constexpr Cell kTenantCells = 100;
constexpr uint32_t kGrowthPerCommit = 1000;
constexpr size_t kViewersThatLeave = 4000;
constexpr size_t kViewersPerBus = 40;
constexpr size_t kCellsOfEachViewer = 1000;
constexpr size_t kPutsInFlight = 2048;

class HeavyTenant {
 public:
  HeavyTenant(const std::string& endpoint, uint32_t entities, const Measure& measure)
      : endpoint_(endpoint), entities_(entities), measure_(measure), bus_(Connect()) {}

  void InMemory() {
    std::optional publisher = bus_.Publish<swarm::Drone>("heavy").value();
    Put(*publisher, 0, entities_);
    measure_("first upload", [&] { Commit(*publisher); });
    std::optional<Mirror> mirror;
    std::optional<Mirror> viewer;
    measure_("join", [&] { Follow(mirror, *publisher, {}); });
    measure_("first view",
             [&] { Follow(viewer, *publisher, {.view = Cells(1, kTenantCells / 2)}); });
    const auto commit_and_show = [&] {
      Commit(*publisher);
      Expect(*mirror, *publisher, 1);
      Expect(*viewer, *publisher, 2);
    };
    Put(*publisher, 0, entities_);
    measure_("change all", commit_and_show);
    measure_("repair", [&] { DamageAndRepair(*mirror); });
    RemoveAll(*publisher);
    measure_("remove all", commit_and_show);
    Put(*publisher, 0, entities_);
    measure_("add all", commit_and_show);
    Viewers();
    publisher.reset();
    mirror.reset();
    viewer.reset();
    measure_("free", [&] { Check(bus_.RemoveTopic("heavy", kPatience)); });
  }

  // One entity in each cell that a crowd views, which has come before the publisher.
  void Crowd() {
    std::vector<Bus> buses;
    std::vector<Mirror> viewers;
    const SubscribeOptions options{.view = Cells(1, kCellsOfEachViewer)};
    while (viewers.size() < kViewersThatLeave) {
      if (viewers.size() % kViewersPerBus == 0) buses.push_back(Connect());
      viewers.push_back(buses.back().Subscribe<swarm::Drone>("crowd", options).value());
    }
    for (Bus& bus : buses) Check(bus.Watch("crowd")->WaitListed(kPatience));
    std::optional publisher = bus_.Publish<swarm::Drone>("crowd").value();
    const auto commit_and_show = [&] {
      const uint64_t commit = publisher->last_commit().number + 1;
      for (uint32_t id = 0; id < kCellsOfEachViewer; ++id)
        Check(publisher->Collection<swarm::Drone>()
                  .Put({.id = id, .owner = static_cast<uint32_t>(commit)}, 1 + id)
                  .status());
      Commit(*publisher);
      for (Mirror& viewer : viewers) Check(viewer.WaitVerified(commit, kPatience));
    };
    measure_("4,000 viewers' first commit", commit_and_show);
    measure_("4,000 viewers' next commit", commit_and_show);
    viewers.clear();
    buses.clear();
    publisher.reset();
    Check(bus_.RemoveTopic("crowd", kPatience));
  }

  void Grow() {
    std::optional publisher = bus_.Publish<swarm::Drone>("heavy").value();
    measure_("grow by small commits", [&] {
      for (uint32_t first = 0; first < entities_; first += kGrowthPerCommit) {
        Put(*publisher, first, first + kGrowthPerCommit);
        Commit(*publisher);
      }
    });
    publisher.reset();
    Check(bus_.RemoveTopic("heavy", kPatience));
  }

  void Durable() {
    std::optional publisher = bus_.Publish<swarm::Drone>("heavy", {.durable = true}).value();
    Check(publisher->WaitLive(kPatience));
    Put(*publisher, 0, entities_);
    measure_("durable: first upload", [&] { Commit(*publisher); });
    // A delta has half the bytes of the snapshot, so the third at the latest passes it.
    Put(*publisher, 0, entities_);
    measure_("durable: change all", [&] { Commit(*publisher); });
    measure_("durable: compact", [&] {
      for (int round = 0; round < 2; ++round) {
        Put(*publisher, 0, entities_);
        Commit(*publisher);
      }
    });
    publisher.reset();
    measure_("durable: unload", [&] { Rest(8 * kUnloadAfter); });
    measure_("durable: load and take over", [&] {
      publisher = bus_.Publish<swarm::Drone>("heavy", {.durable = true}).value();
      Check(publisher->WaitLive(kPatience));
      if (publisher->Collection<swarm::Drone>().size() != entities_)
        throw std::runtime_error("the stored topic has lost entities");
      Commit(*publisher);
    });
    RemoveAll(*publisher);
    measure_("durable: remove all", [&] { Commit(*publisher); });
    publisher.reset();
    measure_("durable: rm", [&] { Check(bus_.RemoveTopic("heavy", kPatience)); });
  }

  void Map() {
    std::optional room = bus_.Subscribe<>("heavy", {.maps = true}).value();
    const auto expect_keys = [&](size_t keys) {
      Check(room->WaitSettled(kPatience));
      if (room->Map("map")->size() != keys) throw std::runtime_error("the map has the wrong size");
    };
    measure_("map: fill", [&] {
      const SharedMap map = room->Map("map").value();
      for (uint32_t key = 0; key < entities_; ++key) {
        while (room->pending_mutations() >= kPutsInFlight) bus_.Poll(kCheckEvery);
        Check(map.Put(absl::StrCat("key", key), int64_t{key}));
      }
      expect_keys(entities_);
    });
    room.reset();
    measure_("map: unload", [&] { Rest(12 * kUnloadAfter); });
    measure_("map: load", [&] {
      room = bus_.Subscribe<>("heavy", {.maps = true}).value();
      Check(room->WaitVerified(kPatience));
      Check(room->Map("map")->Put("one more", true));
      expect_keys(entities_ + 1);
    });
    measure_("map: Clear", [&] {
      Check(room->Map("map")->Clear());
      expect_keys(0);
    });
  }

 private:
  // The tenant's own long calls must not end its session.
  Bus Connect() const { return Bus::ViaBroker(endpoint_, {.timeout = kPatience}).value(); }

  static std::vector<Cell> Cells(Cell first, size_t count) {
    std::vector<Cell> cells(count);
    std::iota(cells.begin(), cells.end(), first);
    return cells;
  }

  void Rest(Clock::duration duration) {
    for (const Clock::time_point end = Clock::now() + duration; Clock::now() < end;)
      bus_.Poll(kCheckEvery);
  }

  void Put(Publisher& publisher, uint32_t first, uint32_t end) {
    std::uniform_real_distribution<float> any(-1000, 1000);
    for (uint32_t id = first; id < end; ++id) {
      Check(publisher.Collection<swarm::Drone>()
                .Put({.id = id,
                      .x = any(random_),
                      .y = any(random_),
                      .z = any(random_),
                      .vx = any(random_),
                      .vy = any(random_),
                      .vz = any(random_),
                      .name = "drone"},
                     1 + id % kTenantCells)
                .status());
    }
  }

  void RemoveAll(Publisher& publisher) const {
    for (uint32_t id = 0; id < entities_; ++id) publisher.Collection<swarm::Drone>().Remove(id);
  }

  static void Commit(Publisher& publisher) {
    Check(publisher.Commit());
    Check(publisher.WaitAcked(kPatience));
  }

  // The mirror comes to hold one in `share` of the publisher's entities.
  static void Expect(Mirror& mirror, Publisher& publisher, size_t share) {
    Check(mirror.WaitVerified(publisher.last_commit().number, kPatience));
    if (mirror.Collection<swarm::Drone>().size() * share !=
        publisher.Collection<swarm::Drone>().size()) {
      throw std::runtime_error("a mirror has the wrong number of entities");
    }
  }

  void Follow(std::optional<Mirror>& mirror, Publisher& publisher,
              const SubscribeOptions& options) {
    mirror = bus_.Subscribe<swarm::Drone>("heavy", options).value();
    Expect(*mirror, publisher, options.view ? 2 : 1);
  }

  void DamageAndRepair(Mirror& mirror) {
    const auto field = static_cast<size_t>(swarm::mb::DroneField::hp);
    *MemoryOf(mirror.Collection<swarm::Drone>().Find(entities_ / 3).value(), field) ^= 1;
    for (const uint64_t before = mirror.stats().range_repairs;
         mirror.stats().range_repairs == before;) {
      bus_.Poll(kCheckEvery);
    }
  }

  void Viewers() {
    std::optional bus = Connect();
    std::vector<Mirror> viewers;
    measure_("4,000 viewers join", [&] {
      const SubscribeOptions options{.view = Cells(kTenantCells + 1, kCellsOfEachViewer)};
      while (viewers.size() < kViewersThatLeave) {
        viewers.push_back(bus->Subscribe<swarm::Drone>("heavy", options).value());
        if (viewers.size() % 500 == 0) Check(viewers.back().WaitVerified(kPatience));
      }
    });
    measure_("4,000 viewers leave", [&] {
      viewers.clear();
      bus.reset();
      Rest(std::chrono::seconds(1));
    });
  }

  const std::string& endpoint_;
  const uint32_t entities_;
  const Measure& measure_;
  Bus bus_;
  std::minstd_rand random_;
};

}  // namespace

void RunHeavyTenant(const std::string& endpoint, uint32_t entities, const Measure& measure) {
  HeavyTenant tenant(endpoint, entities, measure);
  tenant.InMemory();
  tenant.Crowd();
  tenant.Grow();
  tenant.Durable();
  tenant.Map();
}

}  // namespace mirrorbus::bench
