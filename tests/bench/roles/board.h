// What the processes of a trial share outside the system under test.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "tests/bench/trial.h"

namespace mirrorbus::bench {

inline constexpr std::chrono::milliseconds kIdleWait{20};

// Written by one subscriber. The counts are stored before the tick that they include.
struct alignas(64) Progress {
  std::atomic<uint64_t> tick;
  std::atomic<uint64_t> own_frames;
  std::atomic<uint64_t> frame_bytes;
  std::atomic<uint64_t> bytes_in;
  std::atomic<uint64_t> bytes_out;
  std::atomic<pid_t> pid;  // Set once it has joined.
};

struct Board {
  static constexpr size_t kTimedTicks = 1 << 16;

  std::atomic<bool> publishing;
  std::atomic<bool> finished;  // The publisher's entities are ready to compare.
  // While the publisher sleeps, the tick at which the slowest subscriber should wake it; else 0.
  alignas(64) std::atomic<uint64_t> awaited_tick;
  // For a paced trial's first ticks: when each began, and reached the first subscriber.
  alignas(64) std::array<Clock::time_point, kTimedTicks> began;
  std::array<Clock::time_point, kTimedTicks> arrived;
  Outcome outcome;  // The publisher and the first subscriber each fill in their part.
};

// Each role's view of its trial.
struct Stage {
  const Trial& trial;
  Endpoints endpoints;
  Board& board;
  std::span<Progress> subscribers;
  std::span<Entity> final_entities;
  int wake_fd;  // An eventfd that wakes the publisher.
  pid_t relay_pid = 0;

  uint64_t SlowestTick() const {
    uint64_t slowest = UINT64_MAX;
    for (const Progress& progress : subscribers) slowest = std::min(slowest, progress.tick.load());
    return slowest;
  }
};

// Runs until the process is killed.
void RunPublisher(const Stage& stage);
// Returns once it has compared equal.
void RunSubscriber(const Stage& stage, size_t index);

}  // namespace mirrorbus::bench
