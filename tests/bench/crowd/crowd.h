// The crowd workload: a large swarm at 20 Hz, and 1,000 subscribers that each view 1% of it. The
// relay and the publisher have a process each. The subscribers share a third, with a connection
// each.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <span>
#include <string>

#include "tests/bench/system.h"

namespace mirrorbus::bench {

inline constexpr SwarmShape kCrowdShape = {.entities = 100'000, .moves = 10'000};
inline constexpr size_t kCrowdSubscribers = 1'000;
inline constexpr std::chrono::milliseconds kCrowdPeriod{50};

// As the relay sees them.
enum Leg { kFromPublisher, kToPublisher, kFromSubscribers, kToSubscribers, kLegs };

struct Flow {
  double messages = 0;
  double bytes = 0;
};
using Traffic = std::array<Flow, kLegs>;

// All but the rate are for one tick.
struct CrowdOutcome {
  Traffic traffic;
  double frames = 0;  // That mirrors applied.
  double relay_cpu_seconds = 0;
  double ticks_per_second = 0;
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
  std::atomic<bool> finished;        // The outcome is filled in.
  std::atomic<uint64_t> final_tick;  // Set once final_entities is filled in.
  CrowdOutcome outcome;
};

struct CrowdStage {
  // For the publisher: waits for the crowd, then runs and measures the ticks. `serve` does the
  // publisher's other work, and blocks for at most the time that it is given.
  void Perform(const std::function<void()>& tick,
               const std::function<void(std::chrono::milliseconds)>& serve) const;

  std::string endpoint;
  Clock::duration duration;
  CrowdBoard& board;
  std::span<Entity> final_entities;
  pid_t relay_pid = 0;
};

// The first two run until they are killed. The last returns once the run has ended well.
struct CrowdSystem {
  using Role = std::function<void(const CrowdStage&)>;
  Role relay;
  Role publisher;
  Role subscribers;
};

// Every mirror is compared with the publisher at the end.
CrowdSystem OurCrowd();
// A ROUTER that keeps no state, and moves this much each tick.
CrowdSystem RawCrowd(const Traffic& traffic);

CrowdOutcome RunCrowd(const CrowdSystem& system, Clock::duration duration);

}  // namespace mirrorbus::bench
