// What the demo's processes share outside mirrorbus: their figures for the table, and the
// publisher's own record of its drones for the final comparison.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "mirrorbus/mirror_status.h"

namespace demo {

inline constexpr size_t kDrones = 10'000;
inline constexpr size_t kSubscribers = 3;

struct Drone {
  uint32_t serial;
  float x;
  float y;
  float heading;
  uint8_t battery;
};

struct Figures {
  std::atomic<uint64_t> entities;
  std::atomic<uint64_t> commit;
};

struct PublisherFigures : Figures {
  std::atomic<bool> live;
};

struct SubscriberFigures : Figures {
  std::atomic<mirrorbus::MirrorState> state;
  std::atomic<uint64_t> bytes;
  std::atomic<uint64_t> equal_entities;  // Set before `compared`.
  std::atomic<bool> compared;
};

struct Board {
  std::array<char, 64> endpoint;  // Set before `listening`.
  std::atomic<bool> listening;
  PublisherFigures publisher;
  std::array<SubscriberFigures, kSubscribers> subscribers;

  std::atomic<bool> stop_moving;
  std::atomic<uint64_t> last_commit;  // Once this is set, the drones no longer change.
  std::array<Drone, kDrones> drones;
};

}  // namespace demo
