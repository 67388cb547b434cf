// What every commit should hold, kept without any of the library's store, hashes or frames.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mirrorbus/mirror.h"
#include "world_mirrorbus.h"

namespace mirrorbus::sim {

using ::sim::Marker;
using ::sim::Unit;
namespace mb = ::sim::mb;

// Stands for all of an entity's values.
struct Print {
  Cell cell = 0;
  uint64_t hash = 0;
  friend bool operator==(Print, Print) = default;
  friend auto operator<=>(Print, Print) = default;
};

using Prints = std::vector<Print>;                         // Sorted.
using Entities = std::vector<std::pair<EntityId, Print>>;  // Sorted.

class Printer {
 public:
  explicit Printer(Cell cell) : print_{cell} {}
  Printer& Text(bool present, std::string_view text) {
    print_.hash = (print_.hash ^ std::hash<std::string_view>()(text)) * 0x9e3779b97f4a7c15 +
                  (present ? 1 : 2);
    return *this;
  }
  Printer& Bytes(bool present, std::span<const uint8_t> bytes) {
    return Text(present, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  template <class T>
  Printer& Bits(const T& value) {
    return Text(true, {reinterpret_cast<const char*>(&value), sizeof value});
  }
  Print print() const { return print_; }

 private:
  Print print_;
};

inline Print PrintOf(const mb::Unit& unit, Cell cell) {
  return Printer(cell)
      .Text(true, unit.name)
      .Bits(unit.hp)
      .Bits(unit.pos)
      .Text(unit.note.has_value(), unit.note.value_or(""))
      .Bytes(unit.voxels.has_value(), unit.voxels ? *unit.voxels : std::span<const uint8_t>())
      .print();
}

inline Print PrintOf(const mb::UnitView& unit) {
  return Printer(unit.InCell())
      .Text(true, unit.name())
      .Bits(unit.hp())
      .Bits(unit.pos())
      .Text(unit.has_note(), unit.note())
      .Bytes(unit.has_voxels(), unit.voxels().bytes())
      .print();
}

inline Print PrintOf(const mb::Marker& marker, Cell cell) {
  return Printer(cell).Bits(marker.weight).Bits(marker.height).Bits(marker.turn).print();
}
inline Print PrintOf(const mb::MarkerView& marker) {
  return PrintOf(marker.ToValue(), marker.InCell());
}

// Of a Publisher or a Mirror.
template <class Handle>
Prints ContentsOf(Handle& handle) {
  Prints prints;
  for (const auto unit : handle.template Collection<Unit>()) prints.push_back(PrintOf(unit));
  for (const auto marker : handle.template Collection<Marker>()) prints.push_back(PrintOf(marker));
  std::sort(prints.begin(), prints.end());
  return prints;
}

inline Entities EntitiesOf(Mirror& mirror) {
  Entities entities;
  for (const auto unit : mirror.Collection<Unit>()) entities.emplace_back(unit.Id(), PrintOf(unit));
  for (const auto marker : mirror.Collection<Marker>())
    entities.emplace_back(marker.Id(), PrintOf(marker));
  std::sort(entities.begin(), entities.end());
  return entities;
}

// An event, which is a Unit with a name of its own.
struct Emitted {
  Print print;
  std::optional<Duration> lifetime;
};

struct Snapshot {
  int publisher = 0;
  Prints prints;
  std::optional<uint64_t> parent;  // The tick of the commit that it follows, or took over.
  std::chrono::steady_clock::time_point time;
  std::vector<Emitted> events;
  Entities entities;  // Those of `prints`, by id.
};

// By tick, which counts the commits of all publishers in turn.
using Ledger = std::vector<Snapshot>;

// An authority keeps a unit in each client's private cell. Its name and note are secrets, pos.x is
// the last input taken, and hp has one bit for each of these cells that is assigned to the client.
inline constexpr std::array<Cell, 4> kAssignable = {1, 2, 3, PrivateCell(1)};
// With this bit too, the first three of those cells have a tier each, and the last is in the
// second.
inline constexpr uint16_t kAssignedInTiers = 1 << 4;
inline size_t AssignedTier(size_t place) { return place < 3 ? place : 1; }
inline constexpr uint16_t kUnassigned = 1 << 8;
inline constexpr std::string_view kSecret = "secret of ";
inline std::string SecretOf(ClientId client) {
  return std::string(kSecret) + std::to_string(static_cast<uint64_t>(client));
}

}  // namespace mirrorbus::sim
