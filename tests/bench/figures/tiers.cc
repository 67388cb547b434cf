// How old a client's tiers are over 256 kbit/s, when all the arena's players are in one place.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "tests/bench/crowd/crowd.h"
#include "tests/bench/figure.h"

namespace mirrorbus::bench {
namespace {

using AgeOfTier = double NarrowClientOutcome::*;

CrowdOutcome RunPlaza(const ArenaPlan& plan, const Effort& effort) {
  return RunCrowd(OurArena(plan), std::max<Clock::duration>(effort.rounds * effort.duration,
                                                            std::chrono::seconds(6)));
}

// The figure is the age on the worst link, in milliseconds.
Result WorstAge(const CrowdOutcome& outcome, AgeOfTier age) {
  Result result{0, absl::StrFormat("%.0f entities a view, at %.1f Hz", outcome.entities_a_view,
                                   outcome.ticks_per_second)};
  for (size_t i = 0; i < kNarrowRoundTrips.size(); ++i) {
    const NarrowClientOutcome& client = outcome.narrow_clients[i];
    result.value = std::max(result.value, 1e3 * client.*age);
    absl::StrAppendFormat(
        &result.detail,
        "; %.0f ms at a round trip of %d, with %.0f in the first tier and %.0f%% use",
        1e3 * client.*age, kNarrowRoundTrips[i].count(), client.first_tier_entities,
        100 * client.link_use);
  }
  return result;
}

// Both tiers' figures come from one run.
const CrowdOutcome& TieredPlaza(const Effort& effort) {
  static const CrowdOutcome outcome = RunPlaza(
      {.one_place = true, .cell_side = 32, .rings = {{16}, {kArenaViewDistance, 2}}, .margin = 16},
      effort);
  return outcome;
}

const Figure kNearAge("plaza_near_age_ms", {Target::kAtMost, 150}, [](const Effort& effort) {
  return WorstAge(TieredPlaza(effort), &NarrowClientOutcome::first_tier_age);
});
const Figure kFarAge("plaza_far_age_ms", {Target::kAtMost, 1000}, [](const Effort& effort) {
  return WorstAge(TieredPlaza(effort), &NarrowClientOutcome::last_tier_age);
});
const Figure kUntieredAge("plaza_age_no_tiers_ms", {Target::kNone, 0}, [](const Effort& effort) {
  return WorstAge(RunPlaza({.one_place = true}, effort), &NarrowClientOutcome::first_tier_age);
});

}  // namespace
}  // namespace mirrorbus::bench
