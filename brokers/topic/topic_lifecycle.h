// When a topic that nobody uses loses its map host, is dropped, or leaves memory.
#pragma once

#include <algorithm>
#include <chrono>

#include "lib/wire/message.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

class TopicLifecycle {
 public:
  // A topic that needs another broker, or a lease, stays at least this long when it is idle.
  static constexpr Duration kLeastStay = std::chrono::seconds(1);
  // A host whose clients have gone stays this many times `unload_after`, to see their grace end.
  static constexpr int kHostPatience = 6;

  enum class State {
    kInUse,
    kWindingDown,  // Unused, but it still has a map host, or work under way.
    kIdle,         // Unused and at rest, until some time has passed.
    // In each of the rest, the registry has something to do.
    kHostExpired,  // Close its map host.
    kVacant,       // Erase it: it holds only records of clients, none of which is needed.
    kAbandoned,    // Erase it: it is not stored, and has been unused for `keep_abandoned`.
    kUnloadable,   // Take it out of memory.
  };

  // Of a topic that is in use, the other facts are not read.
  struct Facts {
    bool in_use = false;
    bool at_rest = false;
    bool hosted = false;       // This broker is the authority for its maps.
    bool has_clients = false;  // In its lobby. Read only if it is hosted.
    bool remote = false;       // Its home is another broker, or unknown.
    bool movable = false;      // Its home can change.
    bool has_state = false;
    bool exists = false;  // There is something of it to remove.
    bool stored = false;
  };

  State state() const { return state_; }
  // A client that was told to open its channel again may be on its way back until then.
  void AwaitClientUntil(wire::Time until) { awaited_until_ = until; }

  // `is_vacant` says whether erasing it would lose nothing. That is costly, so it is called last.
  State Advance(const Facts& facts, const BrokerOptions& options, wire::Time now,
                const auto& is_vacant) {
    idle_since_ = facts.in_use ? wire::kNever : std::min(idle_since_, now);
    if (facts.in_use) return state_ = State::kInUse;
    const Duration idle = now - idle_since_;
    if (facts.hosted && (facts.has_clients ? idle / kHostPatience : idle) >= options.unload_after)
      return state_ = State::kHostExpired;
    if (facts.hosted || !facts.at_rest) return state_ = State::kWindingDown;
    if ((facts.remote || facts.movable) && (idle < kLeastStay || now < awaited_until_))
      return state_ = State::kIdle;
    const bool expired = idle >= options.unload_after;
    if (facts.remote)
      return state_ = expired || !facts.has_state ? State::kUnloadable : State::kIdle;
    if (expired && is_vacant()) return state_ = State::kVacant;
    if (!facts.exists) return state_ = State::kUnloadable;
    if (facts.stored) return state_ = expired ? State::kUnloadable : State::kIdle;
    return state_ = idle >= options.keep_abandoned ? State::kAbandoned : State::kIdle;
  }

 private:
  State state_ = State::kInUse;
  wire::Time idle_since_ = wire::kNever;
  wire::Time awaited_until_;
};

}  // namespace mirrorbus::broker
