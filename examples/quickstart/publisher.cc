#include <thread>

#include "game_mirrorbus.h"
#include "mirrorbus/bus.h"

int main(int argc, char** argv) {
  auto bus = mirrorbus::Bus::ViaBroker(argc > 1 ? argv[1] : "tcp://127.0.0.1:7400").value();
  auto arena = bus.Publish<game::Player>("arena").value();
  auto& players = arena.Collection<game::Player>();
  const auto ada = players.Put({.name = "ada"}).value();
  for (int step = 1; arena.Commit().ok(); ++step) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    players.Edit(ada).set_x(step);  // Only this field travels.
  }
  return 1;  // arena.status() says why: another publisher has the topic, for one.
}
