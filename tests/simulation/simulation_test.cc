// MIRRORBUS_SEEDS=FIRST:COUNT chooses the seeds of Simulation.EveryPromiseHoldsUnderFaults.
#include "tests/simulation/simulation.h"

#include <gtest/gtest.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace mirrorbus::sim {
namespace {

#ifdef NDEBUG
constexpr uint64_t kSeeds = 2000;
#else
constexpr uint64_t kSeeds = 100;  // Unoptimised, and perhaps under sanitisers.
#endif

Tally RunSeeds(uint64_t first, uint64_t count, std::optional<int> steady_loss) {
  Tally tally;
  int failures = 0;
  for (uint64_t seed = first; seed < first + count && failures < 10; ++seed) {
    if (const auto broken = Simulate({seed, steady_loss}, tally)) {
      ADD_FAILURE() << "seed " << seed << " broke this: " << *broken;
      ++failures;
    }
  }
  return tally;
}

TEST(Simulation, EveryPromiseHoldsUnderFaults) {
  uint64_t first = 0;
  uint64_t count = kSeeds;
  if (const char* seeds = std::getenv("MIRRORBUS_SEEDS")) {
    ASSERT_EQ(std::sscanf(seeds, "%" SCNu64 ":%" SCNu64, &first, &count), 2);
  }
  const Tally tally = RunSeeds(first, count, std::nullopt);
  std::cout << count << " seeds: " << tally.commits << " commits, " << tally.mirrors.frames_lost
            << " frames lost, " << tally.restarts << " restarts, " << tally.damages
            << " bits flipped, " << tally.view_changes << " view changes, " << tally.inputs
            << " inputs, " << tally.mirrors.repairs << " repairs (" << tally.mirrors.range_repairs
            << " by ranges), " << tally.mirrors.baselines << " baselines\n";
  if (count < 100) return;
  for (const uint64_t happened :
       {tally.mirrors.frames_lost, tally.mirrors.stale_refs, tally.mirrors.divergences,
        tally.mirrors.range_repairs, tally.restarts, tally.takeovers, tally.view_changes,
        tally.inputs, tally.inputs_unknown}) {
    EXPECT_GT(happened, 0U);
  }
}

// No commit of these runs is empty, so a mirror that emptied would fail the comparison with it.
TEST(Simulation, AQuarterOfAllMessagesLostNeedsNoSecondBaseline) {
  const Tally tally = RunSeeds(0, kSeeds / 20, 25);
  EXPECT_EQ(tally.mirrors.baselines, tally.mirror_count);
  EXPECT_EQ(tally.mirrors.divergences, 0U);
  EXPECT_GT(tally.mirrors.frames_lost, 20 * tally.mirror_count);
  EXPECT_GT(tally.returns_to_verified, 10 * tally.mirror_count);
}

}  // namespace
}  // namespace mirrorbus::sim
