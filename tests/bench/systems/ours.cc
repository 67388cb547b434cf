#include "tests/bench/systems/ours.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "swarm_mirrorbus.h"

namespace mirrorbus::bench {
namespace {

constexpr std::string_view kTopic = "swarm";
// Half the schema's precision, and a float's rounding at the edge of the world.
constexpr float kQuantisedTolerance = 0.0252F;

template <class T>
class OurSource : public Source {
 public:
  OurSource(const std::string& endpoint, Wiring wiring, const Swarm& swarm, Writing writing)
      : swarm_(swarm),
        writing_(writing),
        bus_((wiring == Wiring::kDirect ? Bus::Bind(endpoint) : Bus::ViaBroker(endpoint)).value()),
        publisher_(bus_.Publish<T>(kTopic).value()),
        drones_(publisher_.Collection<T>()) {
    ids_.reserve(swarm.entities().size());
    for (const Entity& entity : swarm.entities()) ids_.push_back(Put(entity));
    Check(publisher_.Commit(swarm.tick()));
  }

  void Publish() override {
    switch (writing_) {
      case Writing::kEditEach:
        EditEach();
        break;
      case Writing::kEdit:
        EditOneByOne();
        break;
      case Writing::kEditByKey:
        EditByKey();
        break;
      case Writing::kReplaceAll:
        Check(drones_.ReplaceAll([this](auto put) {
          for (const Entity& entity : swarm_.entities()) put(ValueOf(entity));
        }));
        break;
      case Writing::kPutAll:
        PutAll();
        break;
    }
    Check(publisher_.Commit(swarm_.tick()));
  }

  void Serve(int wake_fd, std::chrono::milliseconds timeout) override {
    const Clock::time_point deadline = bus_.NextDeadline();
    const Clock::time_point now = Clock::now();
    if (deadline > now) {
      timeout = std::min(timeout, std::chrono::ceil<std::chrono::milliseconds>(deadline - now));
      std::array<pollfd, 2> watched = {{{bus_.fd(), POLLIN}, {wake_fd, POLLIN}}};
      poll(watched.data(), watched.size(), static_cast<int>(timeout.count()));
    }
    bus_.Poll();
    Check(publisher_.status());
  }

  bool Ready() const override {
    return publisher_.state() == PublisherState::kLive && publisher_.unacked_commits() == 0;
  }

 private:
  static typename Traits<T>::Value ValueOf(const Entity& e) {
    return {e.id,
            e.x,
            e.y,
            e.z,
            e.vx,
            e.vy,
            e.vz,
            e.yaw,
            e.hp,
            e.kind,
            e.flags,
            e.owner,
            std::string(e.Name())};
  }

  EntityId Put(const Entity& entity) { return drones_.Put(ValueOf(entity)).value(); }

  void EditEach() {
    const std::span<const uint32_t> moved = swarm_.moved();
    moved_ids_.resize(moved.size());
    for (size_t i = 0; i < moved.size(); ++i) moved_ids_[i] = ids_[moved[i]];
    drones_.EditEach(moved_ids_, [values = swarm_.moved_entities()](size_t i, auto drone) {
      const Entity& entity = values[i];
      drone.set_x(entity.x).set_y(entity.y).set_z(entity.z);
    });
    ReplaceRemoved();
  }

  void EditOneByOne() {
    const std::span<const uint32_t> moved = swarm_.moved();
    const std::span<const Entity> values = swarm_.moved_entities();
    for (size_t i = 0; i < moved.size(); ++i) {
      drones_.Edit(ids_[moved[i]]).set_x(values[i].x).set_y(values[i].y).set_z(values[i].z);
    }
    ReplaceRemoved();
  }

  void EditByKey() {
    for (const Entity& e : swarm_.moved_entities())
      drones_.Edit(e.id).set_x(e.x).set_y(e.y).set_z(e.z);
    for (const uint32_t id : swarm_.removed_ids()) drones_.Remove(id);
    for (const uint32_t place : swarm_.created()) Put(swarm_.entities()[place]);
  }

  void ReplaceRemoved() {
    for (const uint32_t place : swarm_.created()) {
      drones_.Remove(ids_[place]);
      ids_[place] = Put(swarm_.entities()[place]);
    }
  }

  void PutAll() {
    for (const uint32_t id : swarm_.removed_ids()) drones_.Remove(id);
    for (const Entity& entity : swarm_.entities()) Put(entity);
  }

  const Swarm& swarm_;
  const Writing writing_;
  Bus bus_;
  Publisher publisher_;
  PublishedCollection<T>& drones_;
  std::vector<EntityId> ids_;  // By place in the swarm.
  std::vector<EntityId> moved_ids_;
};

// Of an id and a position. Summed over a listener's changes, it shows whether any was missed.
uint64_t Fingerprint(uint32_t id, float x, float y, float z) {
  return uint64_t{id} + std::bit_cast<uint32_t>(x) + std::bit_cast<uint32_t>(y) +
         std::bit_cast<uint32_t>(z);
}

template <class View>
uint64_t Fingerprint(const View& drone) {
  return Fingerprint(drone.id(), drone.x(), drone.y(), drone.z());
}

template <class T>
class OurSink : public MirrorSink {
 public:
  OurSink(const std::string& endpoint, Wiring wiring, OnTick on_tick, float tolerance, bool listens)
      : bus_((wiring == Wiring::kDirect ? Bus::Connect(endpoint) : Bus::ViaBroker(endpoint))
                 .value()),
        mirror_(bus_.Subscribe<T>(kTopic).value()),
        drones_(mirror_.Collection<T>()),
        tolerance_(tolerance) {
    mirror_.OnCommit([this, on_tick = std::move(on_tick)](const CommitInfo& commit, bool verified) {
      if (!verified) return;
      const uint64_t bytes = mirror_.stats().bytes;
      on_tick(commit.tick, bytes - std::exchange(bytes_, bytes));
    });
    if (!listens) return;
    mirror_.Collection<T>().OnChange([&sum = heard_.emplace(0)](const Change<T>& change) {
      if (change.kind() != ChangeKind::kAdded) sum -= Fingerprint(change.before());
      if (change.kind() != ChangeKind::kRemoved) sum += Fingerprint(change.entity());
    });
  }

  void Poll(std::chrono::milliseconds timeout) override {
    bus_.Poll(timeout);
    if (mirror_.state() == MirrorState::kFailed) Check(mirror_.status());
  }

  bool Holds(std::span<const Entity> entities) const override {
    uint64_t sum = 0;
    for (const Entity& e : entities) sum += Fingerprint(e.id, e.x, e.y, e.z);
    return heard_.value_or(sum) == sum && mirror_.state() == MirrorState::kVerified &&
           drones_.size() == entities.size() &&
           std::ranges::all_of(entities, [this](const Entity& entity) { return Has(entity); });
  }

  Mirror& mirror() override { return mirror_; }

 private:
  bool Has(const Entity& e) const {
    const auto d = drones_.Find(e.id);
    return d && Matches(*d, e, tolerance_);
  }

  Bus bus_;
  Mirror mirror_;
  const MirroredCollection<T>& drones_;
  float tolerance_;
  uint64_t bytes_ = 0;
  std::optional<uint64_t> heard_;  // With a listener: the sum of the fingerprints.
};

void RunBroker(const Endpoints& endpoints) {
  const Broker broker = Broker::Start({.listen = {endpoints.publisher}}).value();
  while (true) pause();
}

template <class T>
System SystemOf(float tolerance, Writing writing = Writing::kEditEach, bool listens = false) {
  return {.run_relay = RunBroker,
          .publish =
              [writing](const std::string& endpoint, Wiring wiring, const Swarm& swarm) {
                return std::make_unique<OurSource<T>>(endpoint, wiring, swarm, writing);
              },
          .subscribe =
              [=](const std::string& endpoint, Wiring wiring, Sink::OnTick on_tick) {
                return std::make_unique<OurSink<T>>(endpoint, wiring, std::move(on_tick), tolerance,
                                                    listens);
              }};
}

}  // namespace

System Ours() { return SystemOf<swarm::Drone>(0); }

System OursWriting(Writing writing) { return SystemOf<swarm::Drone>(0, writing); }

System OursListening() { return SystemOf<swarm::Drone>(0, Writing::kEditEach, /*listens=*/true); }

System OursQuantised() { return SystemOf<swarm::QuantisedDrone>(kQuantisedTolerance); }

}  // namespace mirrorbus::bench
