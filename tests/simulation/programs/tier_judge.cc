#include "tests/simulation/programs/tier_judge.h"

#include <algorithm>

#include "tests/simulation/programs/process.h"

namespace mirrorbus::sim {
namespace {

const Print* FindEntity(const Entities& entities, EntityId id) {
  const auto found = std::lower_bound(entities.begin(), entities.end(), std::pair(id, Print()));
  return found != entities.end() && found->first == id ? &found->second : nullptr;
}

}  // namespace

uint64_t TierJudge::TickOf(Cell cell) const { return ticks_.at(mirror_.TierOf(cell).value_or(0)); }

std::optional<size_t> TierJudge::TierAt(EntityId id, uint64_t tick) const {
  const Print* print = FindEntity(ledger_[tick].entities, id);
  return print != nullptr ? mirror_.TierOf(print->cell) : std::nullopt;
}

bool TierJudge::StayedInView(EntityId id, uint64_t from, uint64_t to) const {
  for (uint64_t tick = from; tick <= to; ++tick) {
    if (!TierAt(id, tick)) return false;
  }
  return true;
}

void TierJudge::CheckHeld(EntityId id, const Print& print) {
  Require(TierAt(id, ticks_.front()).has_value(), "an entity that has gone is in no tier");
  const size_t tier = mirror_.TierOf(print.cell).value();
  const auto was_so_at = [&](uint64_t tick) {
    const Print* then = FindEntity(ledger_[tick].entities, id);
    return then != nullptr && *then == print;
  };
  if (was_so_at(ticks_[tier])) return;
  ++crossings_;
  // A frame whose base is before the tier's commit brings again what crossed since that base.
  bool crossed = false;
  for (uint64_t tick = 0; tick < ticks_[tier] && !crossed; ++tick)
    crossed = TierAt(id, tick).value_or(tier) < tier;
  bool real = false;
  for (uint64_t tick = ticks_[tier]; tick <= ticks_.front() && !real; ++tick) {
    crossed |= TierAt(id, tick).value_or(tier) < tier;
    real = crossed && was_so_at(tick);
  }
  Require(real, "an entity is as at its tier's commit, or a later one if it was in a nearer tier");
}

void TierJudge::OnVerified(const Entities& held) {
  ticks_.clear();
  for (const TierStatus& tier : mirror_.tiers()) ticks_.push_back(tier.commit.tick);
  const uint64_t newest = ticks_.front();
  const int publisher = ledger_[newest].publisher;
  Require(newest == mirror_.last_commit().tick && std::is_sorted(ticks_.rbegin(), ticks_.rend()) &&
              ledger_[ticks_.back()].publisher == publisher,
          "the first tier is at the last commit, and no tier is ahead of a nearer one");
  if (ticks_.back() != newest) {
    ++trailing_states_;
    for (const auto& [id, print] : held) CheckHeld(id, print);
    for (size_t tier = 0; tier < ticks_.size(); ++tier) {
      for (const auto& [id, print] : ledger_[ticks_[tier]].entities) {
        Require(FindEntity(held, id) != nullptr ||
                    mirror_.TierOf(print.cell).value_or(kMaxTiers) > tier ||
                    !StayedInView(id, ticks_[tier], newest),
                "a tier has every entity of its commit that has stayed in the view");
      }
    }
    const bool follows = last_tick_ && ledger_[*last_tick_].publisher == publisher;
    for (const auto& [id, print] : follows ? last_held_ : Entities()) {
      Require(FindEntity(held, id) != nullptr || !StayedInView(id, *last_tick_, newest),
              "an entity that crosses tiers does not flicker");
    }
  }
  last_held_ = held;
  last_tick_ = newest;
}

}  // namespace mirrorbus::sim
