// Workloads with many subscribers, each with a view. The relay and the publisher have a process
// each. The subscribers share a third, with a connection each.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "mirrorbus/grid.h"
#include "tests/bench/system.h"

namespace mirrorbus::bench {

struct CrowdShape {
  size_t subscribers;
  Clock::duration period;
  bool inputs;  // Each subscriber sends the publisher one in each period.
};

inline constexpr CrowdShape kCrowdShape = {1'000, std::chrono::milliseconds(50), false};
inline constexpr CrowdShape kArenaShape = {200, std::chrono::microseconds(33'333), true};

// As the relay sees them.
enum Leg { kFromPublisher, kToPublisher, kFromSubscribers, kToSubscribers, kLegs };

struct Flow {
  double messages = 0;
  double bytes = 0;
};
using Traffic = std::array<Flow, kLegs>;

inline constexpr double kArenaViewDistance = 150;

struct ArenaPlan {
  // All the players stay in a square of 100 m, and the first few are on narrow links.
  bool one_place = false;
  double cell_side = 128;
  std::vector<GridRing> rings;  // With none, views have no tiers and no margin.
  double margin = 0;
};

inline constexpr uint64_t kNarrowBytesPerSecond = 256'000 / 8;
inline constexpr std::array kNarrowRoundTrips = {std::chrono::milliseconds(20),
                                                 std::chrono::milliseconds(150)};

struct NarrowClientOutcome {
  // Medians, in seconds.
  double first_tier_age = 0;
  double last_tier_age = 0;
  double link_use = 0;
  double first_tier_entities = 0;  // At the end.
};

struct CrowdOutcome {
  // For one tick.
  Traffic traffic;
  double frames = 0;  // That mirrors applied.
  double relay_cpu_seconds = 0;

  double ticks_per_second = 0;
  // For one subscriber of the arena.
  double tcp_bytes_a_frame = 0;
  double tcp_bytes_an_input = 0;
  double entities_a_view = 0;
  std::array<NarrowClientOutcome, kNarrowRoundTrips.size()> narrow_clients;
};

// What the processes share. Traffic is counted at the relay's clients, so the relay pays nothing.
struct CrowdBoard {
  struct alignas(64) Counter {
    std::atomic<uint64_t> messages;
    std::atomic<uint64_t> bytes;
  };
  void Count(Leg leg, size_t bytes) {
    ++counters[leg].messages;
    counters[leg].bytes += bytes;
  }

  std::array<Counter, kLegs> counters;
  std::atomic<uint64_t> frames;
  std::atomic<bool> publishing;
  std::atomic<bool> gathered;        // Every subscriber has joined.
  std::atomic<bool> measuring;       // The warm-up is over.
  std::atomic<bool> finished;        // The publisher has filled in its part of the outcome.
  std::atomic<uint64_t> final_tick;  // Set once the publisher's entities are ready to compare.
  CrowdOutcome outcome;
};

struct CrowdStage {
  // For the publisher: waits for the crowd, then runs and measures the ticks. `serve` does the
  // publisher's other work, and blocks for at most the time that it is given.
  void Perform(const std::function<void()>& tick,
               const std::function<void(std::chrono::milliseconds)>& serve) const;

  CrowdShape shape;
  std::string endpoint;
  Clock::duration duration;
  CrowdBoard& board;
  pid_t relay_pid = 0;
};

// The first two run until they are killed. The last returns once the run has ended well.
struct CrowdSystem {
  using Role = std::function<void(const CrowdStage&)>;
  CrowdShape shape;
  Role relay;
  Role publisher;
  Role subscribers;
};

// In these two, every mirror is compared with the publisher at the end. The crowd is a swarm of
// 100,000 entities, of which each subscriber views 1%.
CrowdSystem OurCrowd();
CrowdSystem OurArena(const ArenaPlan& plan = {});
// A ROUTER that keeps no state, and moves this much each tick.
CrowdSystem RawCrowd(const CrowdShape& shape, const Traffic& traffic);

CrowdOutcome RunCrowd(const CrowdSystem& system, Clock::duration duration);

}  // namespace mirrorbus::bench
