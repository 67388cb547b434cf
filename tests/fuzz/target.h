// What a fuzzer needs to know about the code that it feeds.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

namespace mirrorbus::fuzz {

using Input = std::vector<uint8_t>;
using InputView = std::span<const uint8_t>;

struct Target {
  std::vector<Input> (*seeds)();
  // True if the input was accepted, as every seed must be: one that has gone stale reaches nothing.
  bool (*run)(InputView input);
};

Target FramesTarget();
Target DescriptorsTarget();
Target HubTarget();
Target ClientTarget();
Target LinesTarget();

// A broken promise is a crash, so that libFuzzer keeps the input.
inline void Promise(bool kept, const char* promise) {
  if (kept) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

}  // namespace mirrorbus::fuzz
