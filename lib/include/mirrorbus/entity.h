// The words that publishers and mirrors share.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <functional>

namespace mirrorbus {

// Names one entity of a collection, alike on the publisher and on every mirror. An id never names
// another entity: not after its slot is reused, and not after the publisher restarts.
struct EntityId {
  uint32_t slot = UINT32_MAX;
  uint32_t generation = 0;

  // As one number, to keep in a field of another entity.
  constexpr uint64_t bits() const { return uint64_t{generation} << 32 | slot; }
  static constexpr EntityId FromBits(uint64_t bits) {
    return {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)};
  }
  friend constexpr bool operator==(EntityId, EntityId) = default;
  friend constexpr auto operator<=>(EntityId, EntityId) = default;
};

// A label on each entity, such as a map square or a team. Cells above kMaxCell are reserved.
using Cell = uint64_t;
inline constexpr Cell kMaxCell = (Cell{1} << 62) - 1;

struct CommitInfo {
  uint64_t number = 0;  // 0 before the first commit.
  uint64_t tick = 0;    // What the publisher passed to Commit.
  uint64_t digest = 0;
  std::chrono::sys_time<std::chrono::microseconds> time;  // On the publisher's clock.
};

using Duration = std::chrono::nanoseconds;

// Generated code specialises this for each entity type, with:
//   Value    the whole entity as a plain struct
//   View     reads a stored entity
//   Editor   reads and writes a stored entity
//   Field    an enum of its fields
template <class T>
struct Traits;

}  // namespace mirrorbus

template <>
struct std::hash<mirrorbus::EntityId> {
  size_t operator()(mirrorbus::EntityId id) const { return std::hash<uint64_t>{}(id.bits()); }
};
