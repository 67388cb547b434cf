// The words that publishers and mirrors share.
#pragma once

#include <chrono>
#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>

namespace mirrorbus {

// Names one entity of a collection, alike on the publisher and on every mirror. An id never names
// another entity: not in another collection or topic, not after its slot is reused, and not after
// the publisher restarts.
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

// The id of an entity of type T. It converts to and from EntityId, but not to a reference to
// another type. It does not keep its entity: look it up at each use.
template <class T>
struct EntityRef : EntityId {
  constexpr EntityRef() = default;
  template <std::same_as<EntityId> Id>
  constexpr EntityRef(Id id) : EntityId(id) {}

  static constexpr EntityRef FromBits(uint64_t bits) { return EntityId::FromBits(bits); }
};

// A label on each entity, such as a map square or a team. Subscribers choose what they see by
// cell. Beside 0 to kMaxCell there are the private cells below; the rest are reserved.
using Cell = uint64_t;
inline constexpr Cell kMaxCell = (Cell{1} << 62) - 1;
inline constexpr size_t kMaxViewCells = 16384;

// Names a client of an authority. It derives from the client's secret token.
enum class ClientId : uint64_t {};

// Only an authority can use these two. This one reaches the clients to which it is assigned.
constexpr Cell PrivateCell(Cell cell) { return Cell{1} << 63 | cell; }
// This one is always in its client's view.
constexpr Cell PrivateCellOf(ClientId client) { return Cell{3} << 62 | static_cast<Cell>(client); }

// One client in an authority's lobby.
struct LobbyEntry {
  ClientId client{};
  std::optional<EntityId> player;  // As given to Publisher::SetPlayer.
  bool connected = false;          // False while its grace time runs.
  friend bool operator==(const LobbyEntry&, const LobbyEntry&) = default;
};

enum class ChangeKind { kAdded, kUpdated, kRemoved };

// Consecutive elements of a vector.
struct ElementRange {
  size_t first = 0;
  size_t count = 0;
  friend bool operator==(ElementRange, ElementRange) = default;
};

enum class RemovalCause {
  kDestroyed,
  kLeftView,  // It moved to a cell outside the view, or its cell was unloaded.
  kUnknown,   // Either: a mirror with a view found it missing, as after a reconnection.
};

struct CommitInfo {
  uint64_t number = 0;  // 0 before the first commit.
  uint64_t tick = 0;    // What the publisher passed to Commit.
  uint64_t digest = 0;
  std::chrono::sys_time<std::chrono::microseconds> time;  // On the publisher's clock.
};

using PublisherTime = decltype(CommitInfo::time);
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

template <class T>
struct std::hash<mirrorbus::EntityRef<T>> : std::hash<mirrorbus::EntityId> {};
