// Cutting a long read or write of frames into steps, between which other topics use the database.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "lib/wire/body.h"

namespace mirrorbus::storage {

// A disk writes and syncs this much in a few milliseconds.
inline constexpr size_t kStepBytes = size_t{1} << 20;

// The frames at places [first, end).
struct Step {
  size_t first = 0;
  size_t end = 0;
};

// Each step has about kStepBytes, or one frame.
inline std::vector<Step> StepsOf(std::span<const size_t> frame_sizes) {
  constexpr size_t kBytesPerRow = 512;  // What a row costs beside its bytes.
  std::vector<Step> steps;
  size_t bytes = 0;
  for (size_t place = 0; place < frame_sizes.size(); ++place) {
    const size_t size = frame_sizes[place] + kBytesPerRow;
    if (steps.empty() || bytes + size > kStepBytes) {
      steps.push_back({place, place});
      bytes = 0;
    }
    ++steps.back().end;
    bytes += size;
  }
  return steps;
}

inline std::vector<Step> StepsOf(const std::vector<wire::Body>& frames) {
  std::vector<size_t> sizes;
  sizes.reserve(frames.size());
  for (const wire::Body& frame : frames) sizes.push_back(frame.size());
  return StepsOf(sizes);
}

}  // namespace mirrorbus::storage
