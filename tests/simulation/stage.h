// What every kind of run has: its dice, its network, and brokers and a disk that can fail.
#pragma once

#include <array>
#include <chrono>
#include <optional>

#include "tests/simulation/network/cluster.h"
#include "tests/simulation/network/net.h"
#include "tests/simulation/simulation.h"

namespace mirrorbus::sim {

inline constexpr Duration kStep = std::chrono::milliseconds(10);
// Longer than the broker's client timeout and the longest back-off together.
inline constexpr Duration kMostToConverge = std::chrono::seconds(30);

class Stage {
 protected:
  Stage(const Scenario& scenario, Tally& tally);
  ~Stage();

  // Before the broker first starts.
  void AddDisk();
  // Under a direct publisher there is no broker 0.
  void StartBrokers(bool direct = false);
  // Moves time on, and brings back what is due to return.
  void Advance(Duration step = kStep);
  // These two last for up to half a second.
  void CrashBroker();
  void BreakDisk();
  // Kills a broker or cuts it off, or harms the topic's home. Not in the plain layout.
  void DisturbLayout();
  // Ends a broker, as SIGTERM does or as a crash, and starts it again at `returns`.
  void End(size_t number, bool gently, Time returns);
  // Ends the network's faults.
  void Calm() { net_.faults = {}; }

  const Layout layout_;
  Tally& tally_;
  Dice dice_;
  Net net_;
  BrokerOptions broker_options_{.takeover = std::chrono::seconds(1)};
  std::optional<size_t> full_broker_;  // It has room for two clients.
  std::optional<Cluster> cluster_;

 private:
  void StartBroker(size_t number);
  void Crash(size_t number) { End(number, /*gently=*/false, net_.now() + dice_.Millis(500)); }
  size_t Home() const;

  std::array<std::string, kBrokers> upstreams_;
  std::array<Time, kBrokers> broker_returns_{wire::kNever, wire::kNever, wire::kNever};
  Time disk_returns_;
};

}  // namespace mirrorbus::sim
