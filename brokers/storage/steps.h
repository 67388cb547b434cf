// Cutting a long read or write of frames into steps, between which other topics use the database.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace mirrorbus::storage {

// A disk writes and syncs this much in a few milliseconds.
inline constexpr size_t kStepBytes = size_t{1} << 20;

// The frames at places [first, end).
struct Step {
  size_t first = 0;
  size_t end = 0;
};

// Each step has about kStepBytes, or one frame. `frames` may also be just their sizes.
template <class Frame, class SizeOf = std::identity>
std::vector<Step> StepsOf(const std::vector<Frame>& frames, SizeOf size_of = {}) {
  constexpr size_t kBytesPerRow = 512;  // What a row costs beside its bytes.
  std::vector<Step> steps;
  size_t bytes = 0;
  for (size_t place = 0; place < frames.size(); ++place) {
    const size_t size = std::invoke(size_of, frames[place]) + kBytesPerRow;
    if (steps.empty() || bytes + size > kStepBytes) {
      steps.push_back({place, place});
      bytes = 0;
    }
    ++steps.back().end;
    bytes += size;
  }
  return steps;
}

}  // namespace mirrorbus::storage
