// One seeded run of the production publisher, broker and mirrors: faults for a while, then calm.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "mirrorbus/mirror_status.h"

namespace mirrorbus::sim {

// What happened, so that tests can tell that their faults were real.
struct Tally {
  MirrorStats mirrors;
  uint64_t mirror_count = 0;
  uint64_t commits = 0;
  uint64_t returns_to_verified = 0;
  uint64_t damages = 0;
  uint64_t restarts = 0;
  uint64_t takeovers = 0;
  uint64_t view_changes = 0;
  uint64_t inputs = 0;
  uint64_t inputs_unknown = 0;
};

struct Scenario {
  uint64_t seed = 0;
  // If set, the only fault is this percentage of lost messages. Otherwise the seed chooses.
  std::optional<int> steady_loss;
};

// Returns the promise that was broken, if any. Even seeds go through a broker.
std::optional<std::string> Simulate(const Scenario& scenario, Tally& tally);

}  // namespace mirrorbus::sim
