// The links that are measured, and the workload on each.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>

#include "absl/strings/str_format.h"

namespace mirrorbus::bench {

struct LinkWidth {
  uint64_t bytes_per_second() const { return kilobits * 1000 / 8; }
  // Two such links at once would measure the CPU.
  bool wide() const { return kilobits > 10'000; }

  uint64_t kilobits;
  uint32_t joined_entities;  // Several seconds of the link.
  uint32_t moving_entities;  // A frame of these takes it about 100 ms.
};

inline constexpr std::array<LinkWidth, 4> kLinkWidths = {
    {{64, 1'000, 64}, {256, 2'500, 256}, {2'000, 40'000, 2'000}, {100'000, 500'000, 100'000}}};
inline constexpr std::array<std::chrono::milliseconds, 3> kLinkRoundTrips = {
    std::chrono::milliseconds(20), std::chrono::milliseconds(150), std::chrono::milliseconds(600)};

inline std::string LinkName(const LinkWidth& width, std::chrono::milliseconds round_trip) {
  const bool mega = width.kilobits >= 1000;
  return absl::StrFormat("%3d %s %3d ms", mega ? width.kilobits / 1000 : width.kilobits,
                         mega ? "Mbit/s" : "kbit/s", round_trip.count());
}

}  // namespace mirrorbus::bench
