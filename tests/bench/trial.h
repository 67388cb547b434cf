// One run of one system, with a process for each role, over TCP loopback.
#pragma once

#include <chrono>
#include <functional>

#include "tests/bench/system.h"

namespace mirrorbus::bench {

struct Trial {
  System system;
  Wiring wiring = Wiring::kDirect;
  SwarmShape shape;
  size_t subscribers = 1;
  // How long ticks are measured for, after a warm-up. With zero, subscribers only join.
  Clock::duration duration{};
  // How far the publisher may be ahead of the slowest subscriber, in ticks.
  uint64_t lead = 16;
  // Publishes at this pace, and measures latency, instead of running flat out.
  Clock::duration period{};
  // Puts a counting TCP proxy in front of each subscriber, which spoils every timing.
  bool count_bytes = false;
  // Times the workload generator, to leave it out of Outcome::cpu_seconds.
  bool discount_workload = false;
  // Runs in each subscriber once it has joined. Its TCP bytes, both ways, go to
  // Outcome::probe_bytes.
  std::function<void(Sink&)> probe;
};

// Figures of a single subscriber are those of the first.
struct Outcome {
  double ticks = 0;
  // Ticks that arrived as a frame of their own, at the subscriber that had the fewest.
  double own_frames = 0;
  double seconds = 0;
  double cpu_seconds = 0;  // Of all the processes.
  double relay_cpu_seconds = 0;
  double frame_bytes = 0;  // As the system reports them.
  double bytes_in = 0;     // TCP payload.
  double bytes_out = 0;
  double median_latency_seconds = 0;

  double join_seconds = 0;  // From before the subscriber opens a socket.
  double join_bytes = 0;
  double probe_bytes = 0;
  double resident_bytes = 0;  // The subscriber's growth, from before it subscribes to the end.
};

// Throws unless every subscriber ends equal to the publisher.
Outcome Run(const Trial& trial);

}  // namespace mirrorbus::bench
