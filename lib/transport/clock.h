// The system's clocks, as the protocol uses them.
#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>

#include "lib/wire/message.h"

namespace mirrorbus::transport {

// Monotonic time that goes on while the machine sleeps, as its peers' clocks do.
inline wire::Time BootTime() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return wire::Time(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

// A BootTime on the steady clock, which stops during sleep. A past time becomes the present.
inline wire::Time BootToSteadyTime(wire::Time time) {
  const wire::Time now = BootTime();
  const wire::Time steady_now = std::chrono::steady_clock::now();
  return time <= now ? steady_now : time - std::max(now - steady_now, wire::Time::duration::zero());
}

}  // namespace mirrorbus::transport
