// Waiting for a file, the bus, a time or a request to stop, whichever comes first.
#pragma once

#include <poll.h>

#include <chrono>
#include <optional>

#include "absl/status/status.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::cli {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();
inline constexpr pollfd kNoFile = {.fd = -1};

inline Clock::time_point After(std::optional<Duration> wait) {
  return wait ? Clock::now() + *wait : kNever;
}

// From now on SIGINT and SIGTERM only request a stop, and a closed pipe or a file that is too
// large is an error from write().
absl::Status CatchSignals();
bool StopRequested();
// After CatchSignals: SIGHUP requests a reload, and ends a wait as a stop does.
void CatchReloadSignal();
bool TakeReloadRequest();

// These return whether the file has one of its events, or an error. They may return early, and a
// request to stop ends one wait at once, even if it came just before.
bool WaitFor(pollfd file, Clock::time_point deadline);
// As WaitFor, and it polls the bus.
bool PollBus(Bus& bus, Clock::time_point deadline, pollfd file = kNoFile);

}  // namespace mirrorbus::cli
