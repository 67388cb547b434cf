#include <iostream>

#include "game_mirrorbus.h"
#include "mirrorbus/bus.h"

int main(int argc, char** argv) {
  auto bus = mirrorbus::Bus::ViaBroker(argc > 1 ? argv[1] : "tcp://127.0.0.1:7400").value();
  auto arena = bus.Subscribe<game::Player>("arena").value();
  arena.Collection<game::Player>().OnChange([](const auto& change) {
    const auto player = change.entity();
    std::cout << player.name() << " x=" << player.x() << " hp=" << player.hp() << std::endl;
  });
  while (arena.state() != mirrorbus::MirrorState::kFailed) bus.Poll(std::chrono::seconds(1));
  std::cerr << arena.status() << '\n';
  return 1;
}
