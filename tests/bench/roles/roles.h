// Watching the processes of a run. Failures are exceptions.
#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <stdexcept>
#include <thread>

#include "examples/common/processes.h"
#include "tests/bench/system.h"
#include "tests/support/wait.h"

namespace mirrorbus::bench {

inline constexpr std::chrono::seconds kPatience{120};
// Rare enough to take no measurable time from the roles.
inline constexpr std::chrono::milliseconds kCheckEvery{10};

inline void Await(std::list<examples::Process>& roles, const std::function<bool()>& done,
                  Clock::duration timeout = kPatience) {
  const auto done_or_failed = [&] {
    const bool result = done();
    if (std::ranges::any_of(roles, &examples::Process::Failed))
      throw std::runtime_error("a process failed");
    return result;
  };
  if (!test::RunUntil(
          done_or_failed,
          [&] { std::this_thread::sleep_for(kCheckEvery * (1 + roles.size() / 25)); }, timeout)) {
    throw std::runtime_error("the run is stuck");
  }
}

}  // namespace mirrorbus::bench
