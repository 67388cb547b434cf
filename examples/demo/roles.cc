// All of the demo's use of mirrorbus. Nothing here handles a late start, a pause or a crash.
#include "examples/demo/roles.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

#include "drone_mirrorbus.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"

namespace demo {
namespace {

using Clock = std::chrono::steady_clock;
using Drones = mirrorbus::PublishedCollection<sky::Drone>;

constexpr std::string_view kTopic = "demo/sky";
constexpr std::chrono::milliseconds kTick{33};
constexpr uint64_t kTicksPerCharge = 16;

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Drones fly in circles until their battery is flat, and are then replaced.
class Flight {
 public:
  Flight(std::span<Drone> drones, Drones& published) : drones_(drones), published_(published) {
    for (Drone& drone : drones_) Launch(drone);
  }

  void Step(uint64_t tick) {
    for (Drone& drone : drones_) {
      drone.heading += 0.02F;
      drone.x += std::cos(drone.heading);
      drone.y += std::sin(drone.heading);
      if ((tick + drone.serial) % kTicksPerCharge == 0) --drone.battery;
      published_.Edit(drone.serial).set_x(drone.x).set_y(drone.y).set_battery(drone.battery);
      if (drone.battery == 0) {
        published_.Remove(drone.serial);
        Launch(drone);
      }
    }
  }

 private:
  void Launch(Drone& drone) {
    std::uniform_real_distribution<float> anywhere(-1000, 1000);
    drone = {.serial = ++launched_,
             .x = anywhere(random_),
             .y = anywhere(random_),
             .heading = anywhere(random_),
             .battery = static_cast<uint8_t>(1 + random_() % 100)};
    Check(published_
              .Put({.serial = drone.serial, .x = drone.x, .y = drone.y, .battery = drone.battery})
              .status());
  }

  std::span<Drone> drones_;
  Drones& published_;
  std::minstd_rand random_;
  uint32_t launched_ = 0;
};

uint64_t CountEqual(const mirrorbus::MirroredCollection<sky::Drone>& mirrored,
                    std::span<const Drone> drones) {
  return std::ranges::count_if(drones, [&](const Drone& drone) {
    const auto seen = mirrored.Find(drone.serial);
    return seen && seen->x() == drone.x && seen->y() == drone.y && seen->battery() == drone.battery;
  });
}

}  // namespace

void RunBroker(Board& board) {
  const std::string endpoint = board.listening ? board.endpoint.data() : "tcp://127.0.0.1:*";
  const auto broker = mirrorbus::Broker::Start({.listen = {endpoint}}).value();
  if (!board.listening) {
    broker.endpoints().front().copy(board.endpoint.data(), board.endpoint.size() - 1);
    board.listening = true;
  }
  while (true) pause();
}

void RunPublisher(Board& board) {
  auto bus = mirrorbus::Bus::ViaBroker(board.endpoint.data()).value();
  auto publisher = bus.Publish<sky::Drone>(kTopic).value();
  auto& drones = publisher.Collection<sky::Drone>();
  Flight flight(board.drones, drones);

  for (uint64_t tick = 1; !board.stop_moving; ++tick) {
    const Clock::time_point next = Clock::now() + kTick;
    flight.Step(tick);
    Check(publisher.Commit(tick));
    board.publisher.entities = drones.size();
    board.publisher.commit = publisher.last_commit().number;
    board.publisher.live = publisher.state() == mirrorbus::PublisherState::kLive;
    for (auto now = Clock::now(); now < next; now = Clock::now()) bus.Poll(next - now);
  }
  board.last_commit = publisher.last_commit().number;
  while (true) bus.Poll(kTick);
}

void RunSubscriber(const Board& board, SubscriberFigures& figures) {
  auto bus = mirrorbus::Bus::ViaBroker(board.endpoint.data()).value();
  auto mirror = bus.Subscribe<sky::Drone>(kTopic).value();
  const auto& drones = mirror.Collection<sky::Drone>();

  while (mirror.state() != mirrorbus::MirrorState::kFailed) {
    bus.Poll(kTick);
    figures.state = mirror.state();
    figures.entities = drones.size();
    figures.commit = mirror.last_commit().number;
    figures.bytes = mirror.stats().bytes;
    if (!figures.compared && mirror.state() == mirrorbus::MirrorState::kVerified &&
        mirror.last_commit().number == board.last_commit) {
      figures.equal_entities = CountEqual(drones, board.drones);
      figures.compared = true;
    }
  }
  Check(mirror.status());
}

}  // namespace demo
