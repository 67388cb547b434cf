// Events: values that happen once, beside a topic's state. docs/guide/games.md introduces them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "mirrorbus/entity.h"

namespace mirrorbus {

inline constexpr Duration kMaxEventLifetime = std::chrono::hours(24);

struct EmitOptions {
  // Only this cell's viewers get it. By default it goes to cell 0, which comes with any view.
  std::optional<Cell> cell;
  // In place of a cell, for an authority: only this client gets it.
  std::optional<ClientId> client;
  // A mirror that would get it later than this after its commit counts it as missed instead. With
  // none, it is kept for PublishOptions::event_retention.
  std::optional<Duration> lifetime;
};

struct EventInfo {
  Cell cell = 0;
  // As in the CommitInfo of the commit that emitted it. The mirror may be at a later one.
  uint64_t commit = 0;
  uint64_t tick = 0;
  decltype(CommitInfo::time) time;
  std::optional<Duration> lifetime;  // Rounded up to a millisecond.
};

}  // namespace mirrorbus
