// In place of a cluster's database: which broker is the one topic's home, and who has heard so.
#pragma once

#include <array>

#include "tests/simulation/net.h"

namespace mirrorbus::sim {

class Homes {
 public:
  Homes(Net& net, Dice& dice) : net_(net), dice_(dice) { net.fence = 1; }

  size_t home() const { return home_; }
  // For a broker that starts.
  broker::Locator Join(size_t number);
  // To any broker. The old home loses its lease at once, and each broker hears in its own time.
  void Move();
  // Call it at each step.
  void Tell();

 private:
  Net& net_;
  Dice& dice_;
  size_t home_ = 0;
  std::array<Time, kBrokers> hears_at_{};
};

}  // namespace mirrorbus::sim
