// A sequence of messages as one input. Any bytes read as some script.
#pragma once

#include <chrono>
#include <vector>

#include "tests/fuzz/target.h"
#include "tests/simulation/network/net.h"

namespace mirrorbus::fuzz {

inline constexpr Duration kBeat = std::chrono::milliseconds(10);

struct Cue {
  uint8_t pause = 0;  // Before the message.
  sim::Packet packet;
};
using Script = std::vector<Cue>;

Input WriteScript(const Script& script);
Script ReadScript(InputView input);

// Calls `step` for each beat of a short pause. A long one is a single step, which can outlast the
// timeouts.
template <class Step>
void Pass(uint8_t pause, Step step) {
  constexpr uint8_t kLongestWalked = 64;
  if (pause > kLongestWalked) return step((pause - kLongestWalked) * 10 * kBeat);
  for (uint8_t beat = 0; beat < pause; ++beat) step(kBeat);
}

}  // namespace mirrorbus::fuzz
