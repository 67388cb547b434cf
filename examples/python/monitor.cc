// Prints the robots that telemetry.py publishes.
#include <iostream>

#include "mirrorbus/bus.h"
#include "robot_mirrorbus.h"

int main(int argc, char** argv) {
  auto bus = mirrorbus::Bus::Connect(argc > 1 ? argv[1] : "tcp://127.0.0.1:7401");
  auto mirror = bus.ok() ? bus->Subscribe<fleet::Robot>("fleet") : bus.status();
  if (!mirror.ok()) {
    std::cerr << mirror.status() << '\n';
    return 1;
  }
  mirror->OnCommit([&mirror](const mirrorbus::CommitInfo& commit, bool verified) {
    if (!verified) return;
    for (const auto robot : mirror->Collection<fleet::Robot>()) {
      std::cout << "tick=" << commit.tick << " name=" << robot.name() << " x=" << robot.pose().x
                << " y=" << robot.pose().y << " battery=" << robot.battery()
                << (robot.mode() == fleet::mb::Mode::Charging ? " charging\n" : " driving\n");
    }
    std::cout.flush();
  });
  while (mirror->state() != mirrorbus::MirrorState::kFailed) bus->Poll(std::chrono::seconds(1));
  std::cerr << mirror->status() << '\n';
  return 1;
}
