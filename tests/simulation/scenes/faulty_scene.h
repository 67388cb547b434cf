// A scene whose seed chooses its faults. Broker 0 has a disk, and broker 1 relays it.
#pragma once

#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {

class FaultyScene : public Scene, public testing::WithParamInterface<int> {
 protected:
  FaultyScene() {
    dice_ = Dice(GetParam());
    net_.disk.emplace();
    net_.faults = {.loss = dice_.Pick({0, 2, 10}),
                   .duplication = dice_.Pick({0, 10}),
                   .jitter_ms = dice_.Pick({0, 30}),
                   .sync_ms = dice_.Pick({0, 30})};
    for (const size_t number : {0, 1}) RestartBroker(number);
    path_.round_trip = std::chrono::milliseconds(dice_.Pick({20, 150}));
    client_ = &Start(dice_.Pick({"0", "1"}));
    client_->port.path = &path_;
  }
  ~FaultyScene() override { client_->port.path = nullptr; }

  void CutClient() { net_.Cut(path_, /*closed=*/dice_.Percent(70)); }
  void RestartBroker(size_t number) {
    if (net_.hub(number) != nullptr) net_.KillBroker(/*closed=*/true, number);
    net_.StartBroker({.upstream = number == 0 ? "" : "0"}, number);
  }

  Program* client_ = nullptr;

 private:
  Path path_;
};

}  // namespace mirrorbus::sim
