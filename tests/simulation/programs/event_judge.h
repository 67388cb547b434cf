// Holds one mirror's events to the ledger of what was emitted.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "mirrorbus/bus.h"
#include "tests/simulation/network/net.h"
#include "tests/simulation/programs/model.h"

namespace mirrorbus::sim {

class EventJudge {
 public:
  // It listens to the mirror, which has just subscribed.
  EventJudge(const Net& net, Mirror& mirror, const PublishOptions& topic, const Ledger& ledger);
  EventJudge(const EventJudge&) = delete;
  EventJudge& operator=(const EventJudge&) = delete;

  // Call one of these from OnCommit. `tick_of_cell` says at which commit the mirror holds a cell.
  void OnVerified(const std::function<uint64_t(Cell)>& tick_of_cell,
                  const std::optional<std::vector<Cell>>& wished_view);
  void OnUnverified() const;

  uint64_t delivered() const { return delivered_; }

 private:
  struct FollowedCell {
    bool followed = false;     // The mirror is owed its events.
    std::set<uint64_t> ticks;  // Those whose events have been judged.
  };
  struct Owed {
    uint64_t tick = 0;
    size_t place = 0;
    const Emitted* event = nullptr;
    uint64_t held_tick = 0;
    bool optional = false;  // It may be from before the mirror joined.
  };
  struct Arrival {
    Print print;
    uint64_t tick = 0;
  };

  void AddOwed(Cell cell, uint64_t held_tick, std::vector<Owed>& owed);
  void CheckArrival(const Owed& owed) const;
  void CheckAbsence(const Owed& owed) const;

  const Net& net_;
  Mirror& mirror_;
  const PublishOptions topic_;
  const Ledger& ledger_;
  const Time subscribed_at_;
  std::map<Cell, FollowedCell> cells_;
  int publisher_ = 0;    // Of the last verified state, if there was one.
  uint64_t untold_ = 0;  // Events that it has missed in lagging cells, and not yet been told of.
  bool untold_may_lapse_ = false;  // Some of those are not owed a count.
  // Since the last verified state.
  std::vector<Arrival> arrivals_;
  uint64_t missed_ = 0;
  uint64_t delivered_ = 0;
};

}  // namespace mirrorbus::sim
