// TCP payload for each pose at the one subscriber of a fleet, both ways. The robots share no clock,
// so their commits are spread evenly over the period.
#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "games_mirrorbus.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/loopback.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::bench {
namespace {

constexpr int kRobots = 50;
constexpr std::chrono::microseconds kPosePeriod{50'000};
constexpr float kMostMetresAPose = 0.1F;
constexpr float kMostRadiansAPose = 0.1F;

struct Robot {
  Publisher publisher;
  Mirror mirror;
  EntityId id;
  games::mb::Pose pose;
};

struct FleetBytes {
  double down = 0;
  double acks = 0;
  double poses = 0;
  double frames = 0;
};

FleetBytes RunFleet(Clock::duration duration) {
  const std::string endpoint = test::FreeEndpoint();
  const Broker broker = Broker::Start({.listen = {endpoint}}).value();
  const test::TcpProxy proxy(endpoint);
  Bus monitor = Bus::ViaBroker(proxy.endpoint()).value();
  std::mt19937 random;
  std::uniform_real_distribution<float> unit(-1, 1);
  FleetBytes bytes;
  std::vector<Robot> robots;
  robots.reserve(kRobots);
  for (int i = 0; i < kRobots; ++i) {
    const std::string topic = absl::StrCat("fleet/robot-", i);
    Robot& robot = robots.emplace_back(
        Robot{.publisher = Bus::ViaBroker(endpoint).value().Publish<games::Pose>(topic).value(),
              .mirror = monitor.Subscribe<games::Pose>(topic).value(),
              .pose = {50 * unit(random), 50 * unit(random), 3 * unit(random)}});
    robot.id = robot.publisher.Collection<games::Pose>().Put(robot.pose).value();
    Check(robot.publisher.Commit());
    Check(robot.publisher.WaitAcked(kPatience));
    robot.mirror.OnCommit([&bytes](const CommitInfo&, bool) { ++bytes.frames; });
  }

  const auto drive = [&](Clock::duration time) {
    Clock::time_point due = Clock::now();
    for (int64_t turn = 0; turn < time / kPosePeriod * kRobots; ++turn, ++bytes.poses) {
      Robot& robot = robots[turn % kRobots];
      games::mb::Pose& pose = robot.pose;
      const float distance = kMostMetresAPose * std::abs(unit(random));
      pose.heading += kMostRadiansAPose * unit(random);
      pose.x += distance * std::cos(pose.heading);
      pose.y += distance * std::sin(pose.heading);
      Check(robot.publisher.Collection<games::Pose>().Replace(robot.id, pose));
      Check(robot.publisher.Commit());
      for (due += kPosePeriod / kRobots; Clock::now() < due;) monitor.Poll(due - Clock::now());
    }
    for (Robot& robot : robots)
      Check(robot.mirror.WaitVerified(robot.publisher.last_commit().number, kPatience));
  };
  drive(10 * kPosePeriod);
  bytes = {.down = -static_cast<double>(proxy.bytes_to_clients()),
           .acks = -static_cast<double>(proxy.bytes_to_server())};
  drive(duration);
  bytes.down += static_cast<double>(proxy.bytes_to_clients());
  bytes.acks += static_cast<double>(proxy.bytes_to_server());

  for (Robot& robot : robots) {
    const auto held = robot.mirror.Collection<games::Pose>().Find(robot.id);
    if (!held || held->x() != robot.pose.x || held->y() != robot.pose.y ||
        held->heading() != robot.pose.heading || robot.mirror.stats().divergences != 0) {
      throw std::runtime_error("a mirror differs from its publisher, or had to be repaired");
    }
  }
  return bytes;
}

// Both figures come from one run.
const FleetBytes& MeasuredFleet(const Effort& effort) {
  static const FleetBytes bytes =
      PlainInOwnProcess([&] { return RunFleet(effort.rounds * effort.duration); });
  return bytes;
}

// A pose that was conflated away does not count.
template <double FleetBytes::*kBytes>
Result BytesAPose(const Effort& effort) {
  const FleetBytes& bytes = MeasuredFleet(effort);
  return {bytes.*kBytes / std::min(bytes.poses, bytes.frames),
          absl::StrFormat("%.0f poses in %.0f frames", bytes.poses, bytes.frames)};
}

const Figure kFleetDown("fleet_bytes_down", {Target::kAtMost, 100}, BytesAPose<&FleetBytes::down>);
const Figure kFleetAcks("fleet_ack_bytes", {Target::kAtMost, 40}, BytesAPose<&FleetBytes::acks>);

}  // namespace
}  // namespace mirrorbus::bench
