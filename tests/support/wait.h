// Waiting for a condition instead of sleeping for a guessed time.
#pragma once

#include <chrono>
#include <thread>

namespace mirrorbus::test {

// Long enough for a sanitised build on a loaded machine. Only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience{120};

// Runs `step` until `condition` holds, and returns false if the timeout passes first. The step
// should block briefly, as Bus::Poll does.
template <class Condition, class Step>
[[nodiscard]] bool RunUntil(Condition&& condition, Step&& step,
                            std::chrono::nanoseconds timeout = kPatience) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!condition()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    step();
  }
  return true;
}

// For a condition that another thread or process makes true.
template <class Condition>
[[nodiscard]] bool WaitFor(Condition&& condition, std::chrono::nanoseconds timeout = kPatience) {
  return RunUntil(
      condition, [] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }, timeout);
}

}  // namespace mirrorbus::test
