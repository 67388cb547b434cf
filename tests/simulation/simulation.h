// One seeded run of the production publisher, broker and mirrors: faults for a while, then calm.
#pragma once

#include <cstdint>
#include <optional>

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
  uint64_t events = 0;
  uint64_t events_missed = 0;
  uint64_t trailing_states = 0;  // Verified states in which a tier was behind the first.
  uint64_t tier_crossings = 0;

  uint64_t confirmed = 0;
  uint64_t rejected = 0;
  uint64_t unknown = 0;
  uint64_t vetoes = 0;
  uint64_t deferrals = 0;
  uint64_t reruns = 0;  // Of a mutation on the authority, after its commit was lost.

  uint64_t late = 0;  // Writes that were rejected for their deadlines.
  uint64_t in_time = 0;
  uint64_t cancelled = 0;
  uint64_t cancelled_too_late = 0;
  uint64_t replaced = 0;
  uint64_t holds = 0;
  uint64_t restored = 0;  // Pending writes that a restarted client found in its local store.
  uint64_t returns = 0;   // Of clients that had left the lobby with sent writes pending.

  uint64_t crashes_before_sync = 0;
  uint64_t crashes_after_sync = 0;
  uint64_t disk_failures = 0;
  uint64_t compactions = 0;

  uint64_t relay_faults = 0;
  uint64_t home_changes = 0;
  uint64_t expulsions = 0;
  uint64_t fenced_writes = 0;
  uint64_t comings_and_goings = 0;  // Of a cluster's brokers.
  uint64_t deploys = 0;
  uint64_t probes = 0;  // Of a cluster, while one of its brokers was unreachable.
};

enum class Layout {
  kPlain,
  kRelays,   // Two, side by side or in a chain, under a broker or a direct publisher.
  kCluster,  // Three brokers, which place topics through a database in memory.
};

struct Scenario {
  uint64_t seed = 0;
  // If set, the only fault is this percentage of lost messages. Otherwise the seed chooses.
  std::optional<int> steady_loss;
  Layout layout = Layout::kPlain;
  // For SimulateReplication: most views have tiers, and entities move between cells often.
  bool tiers = false;
};

// These throw the promise that was broken, if any.

// A publisher that edits at random, and three mirrors. Even seeds go through a broker, and
// so do seven in eight with relays.
void SimulateReplication(const Scenario& scenario, Tally& tally);
// Three clients that write through mutators and a shared map.
void SimulateWrites(const Scenario& scenario, Tally& tally);
// Holders with standbys, a served prefix, a hosted map and watches, in Layout::kCluster.
void SimulateCluster(const Scenario& scenario, Tally& tally);

}  // namespace mirrorbus::sim
