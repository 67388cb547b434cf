// What every kind of run has: its dice, its network, and a broker and a disk that can fail.
#pragma once

#include <chrono>
#include <optional>

#include "tests/simulation/net.h"
#include "tests/simulation/simulation.h"

namespace mirrorbus::sim {

inline constexpr Duration kStep = std::chrono::milliseconds(10);
// Longer than the broker's client timeout and the longest back-off together.
inline constexpr Duration kMostToConverge = std::chrono::seconds(30);

class Stage {
 protected:
  Stage(uint64_t seed, Tally& tally, std::optional<int> steady_loss = {});
  ~Stage();

  // Before the broker first starts.
  void AddDisk();
  // Moves time on by kStep, and brings back what is due to return.
  void Advance();
  // These two last for up to half a second.
  void CrashBroker();
  void BreakDisk();
  // Ends the network's faults.
  void Calm() { net_.faults = {}; }

  Tally& tally_;
  Dice dice_;
  Net net_;
  BrokerOptions broker_options_;

 private:
  Time broker_returns_ = wire::kNever;
  Time disk_returns_;
};

}  // namespace mirrorbus::sim
