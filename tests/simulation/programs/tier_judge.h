// Holds a mirror's tiers to the ledger: each to its own commit, and entities that cross them.
#pragma once

#include <optional>
#include <vector>

#include "mirrorbus/bus.h"
#include "tests/simulation/programs/model.h"

namespace mirrorbus::sim {

class TierJudge {
 public:
  TierJudge(const Mirror& mirror, const Ledger& ledger) : mirror_(mirror), ledger_(ledger) {}

  // Call it for each verified state, with the entities that the mirror holds.
  void OnVerified(const Entities& held);
  // The tick of the commit at which the mirror holds a cell.
  uint64_t TickOf(Cell cell) const;

  uint64_t trailing_states() const { return trailing_states_; }
  // How often an entity was shown ahead of its tier.
  uint64_t crossings() const { return crossings_; }

 private:
  // The tier that the entity's cell at that tick has now. Nothing if it was not in the view.
  std::optional<size_t> TierAt(EntityId id, uint64_t tick) const;
  bool StayedInView(EntityId id, uint64_t from, uint64_t to) const;
  void CheckHeld(EntityId id, const Print& print);

  const Mirror& mirror_;
  const Ledger& ledger_;
  std::vector<uint64_t> ticks_;  // Of each tier.
  Entities last_held_;
  std::optional<uint64_t> last_tick_;
  uint64_t trailing_states_ = 0;
  uint64_t crossings_ = 0;
};

}  // namespace mirrorbus::sim
