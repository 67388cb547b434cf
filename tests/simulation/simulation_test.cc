// MIRRORBUS_SEEDS=FIRST:COUNT chooses the seeds of all but the last test.
#include "tests/simulation/simulation.h"

#include <gtest/gtest.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <functional>

namespace mirrorbus::sim {
namespace {

#ifdef NDEBUG
constexpr uint64_t kSeeds = 1500;
constexpr uint64_t kWriteSeeds = 400;
constexpr uint64_t kClusterSeeds = 200;
#else
constexpr uint64_t kSeeds = 120;  // Unoptimised, and perhaps under sanitisers.
constexpr uint64_t kWriteSeeds = 32;
constexpr uint64_t kClusterSeeds = 10;
#endif

struct Seeds {
  uint64_t first;
  uint64_t count;
};

Seeds Chosen(uint64_t usual_count) {
  Seeds seeds{0, usual_count};
  if (const char* text = std::getenv("MIRRORBUS_SEEDS")) {
    EXPECT_EQ(std::sscanf(text, "%" SCNu64 ":%" SCNu64, &seeds.first, &seeds.count), 2);
  }
  return seeds;
}

Tally RunSeeds(Seeds seeds, const std::function<void(const Scenario&, Tally&)>& simulate,
               Scenario scenario = {}) {
  Tally tally;
  int failures = 0;
  for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count && failures < 10; ++seed) {
    try {
      scenario.seed = seed;
      simulate(scenario, tally);
    } catch (const std::exception& broken) {
      ADD_FAILURE() << "seed " << seed << " broke this: " << broken.what();
      ++failures;
    }
  }
  return tally;
}

void ExpectAllHappened(std::initializer_list<uint64_t> counts) {
  for (const uint64_t& count : counts) EXPECT_GT(count, 0U) << "count " << &count - counts.begin();
}

TEST(Simulation, EveryPromiseHoldsUnderFaults) {
  const Seeds seeds = Chosen(kSeeds);
  const Tally tally = RunSeeds(seeds, SimulateReplication);
  std::cout << seeds.count << " seeds: " << tally.commits << " commits, "
            << tally.mirrors.frames_lost << " frames lost, " << tally.restarts << " restarts, "
            << tally.damages << " bits flipped, " << tally.view_changes << " view changes, "
            << tally.trailing_states << " states with trailing tiers, " << tally.inputs
            << " inputs, " << tally.events << " events (" << tally.events_missed << " missed), "
            << tally.mirrors.repairs << " repairs (" << tally.mirrors.range_repairs
            << " by ranges), " << tally.mirrors.baselines << " baselines\n";
  if (seeds.count < kSeeds) return;
  ExpectAllHappened({tally.mirrors.frames_lost, tally.mirrors.stale_refs, tally.mirrors.divergences,
                     tally.mirrors.range_repairs, tally.restarts, tally.takeovers,
                     tally.view_changes, tally.inputs, tally.inputs_unknown, tally.compactions});
  ExpectAllHappened(
      {tally.events, tally.events_missed, tally.trailing_states, tally.tier_crossings});
}

TEST(Simulation, EachTierHoldsItsOwnCommitUnderFaults) {
  for (const Layout layout : {Layout::kPlain, Layout::kRelays, Layout::kCluster}) {
    const uint64_t usual = kSeeds / (layout == Layout::kCluster ? 30 : 8);
    const Seeds seeds = Chosen(usual);
    const Tally tally = RunSeeds(seeds, SimulateReplication, {.layout = layout, .tiers = true});
    std::cout << seeds.count << " seeds: " << tally.trailing_states
              << " states with trailing tiers, " << tally.tier_crossings
              << " entities shown ahead of their tiers, " << tally.mirrors.frames_lost
              << " frames lost\n";
    if (seeds.count < 15) continue;  // Fewer can have no trailing tier by chance.
    ExpectAllHappened({tally.trailing_states, tally.tier_crossings});
  }
}

TEST(Simulation, WritesTakeEffectOnceThroughVetoesAndCrashes) {
  const Seeds seeds = Chosen(kWriteSeeds);
  const Tally tally = RunSeeds(seeds, SimulateWrites);
  std::cout << seeds.count << " seeds: " << tally.confirmed << " writes confirmed, "
            << tally.rejected << " rejected, " << tally.unknown << " unknown; " << tally.vetoes
            << " vetoes, " << tally.reruns << " mutations run again, " << tally.restarts
            << " restarts (" << tally.crashes_before_sync << " just before a sync, "
            << tally.crashes_after_sync << " just after), " << tally.disk_failures
            << " failed syncs; " << tally.late << " late, " << tally.cancelled << " cancelled, "
            << tally.replaced << " replaced, " << tally.holds << " holds, " << tally.restored
            << " restored from local stores, " << tally.returns << " returns from long absences\n";
  if (seeds.count < kWriteSeeds) return;
  ExpectAllHappened({tally.confirmed, tally.rejected, tally.unknown, tally.vetoes, tally.deferrals,
                     tally.reruns, tally.crashes_before_sync, tally.crashes_after_sync,
                     tally.disk_failures, tally.compactions});
  ExpectAllHappened({tally.late, tally.in_time, tally.cancelled, tally.cancelled_too_late,
                     tally.replaced, tally.holds, tally.restored, tally.returns});
}

class ManyBrokers : public testing::TestWithParam<Layout> {
 protected:
  static Tally Simulate(uint64_t usual_count,
                        const std::function<void(const Scenario&, Tally&)>& simulate) {
    const Seeds seeds = Chosen(usual_count);
    const Tally tally = RunSeeds(seeds, simulate, {.layout = GetParam()});
    std::cout << seeds.count << " seeds: " << tally.commits << " commits, " << tally.relay_faults
              << " brokers killed or cut off, " << tally.home_changes << " changes of home, "
              << tally.view_changes << " view changes, " << tally.confirmed
              << " writes confirmed\n";
    if (seeds.count < usual_count) return tally;
    ExpectAllHappened({tally.relay_faults, tally.restarts, tally.view_changes + tally.confirmed});
    EXPECT_EQ(tally.home_changes != 0, GetParam() == Layout::kCluster);
    return tally;
  }
};

TEST_P(ManyBrokers, EveryPromiseHoldsUnderFaults) {
  Simulate(kSeeds / (GetParam() == Layout::kRelays ? 2 : 8), SimulateReplication);
}

TEST_P(ManyBrokers, WritesTakeEffectOnce) { Simulate(kWriteSeeds / 2, SimulateWrites); }

INSTANTIATE_TEST_SUITE_P(Simulation, ManyBrokers,
                         testing::Values(Layout::kRelays, Layout::kCluster), [](const auto& info) {
                           return info.param == Layout::kRelays ? "Relays" : "Cluster";
                         });

TEST(Simulation, AClusterKeepsItsHoldersAndServesEverythingAgain) {
  const Seeds seeds = Chosen(kClusterSeeds);
  const Tally tally = RunSeeds(seeds, SimulateCluster, {.layout = Layout::kCluster});
  std::cout << seeds.count << " seeds: " << tally.restarts << " restarts, "
            << tally.comings_and_goings << " brokers came or went, " << tally.expulsions
            << " expelled, " << tally.home_changes << " changes of home, " << tally.fenced_writes
            << " fenced writes, " << tally.takeovers << " takeovers, " << tally.deploys
            << " deploys, " << tally.probes << " probes past an unreachable broker\n";
  if (seeds.count < 100) return;  // Fewer can miss a fenced write by chance.
  ExpectAllHappened({tally.restarts, tally.comings_and_goings, tally.expulsions, tally.home_changes,
                     tally.fenced_writes, tally.takeovers, tally.deploys, tally.probes});
}

// No commit of these runs is empty, so a mirror that emptied would fail the comparison with it.
TEST(Simulation, AQuarterOfAllMessagesLostNeedsNoSecondBaseline) {
  const Tally tally = RunSeeds({0, kSeeds / 30}, SimulateReplication, {.steady_loss = 25});
  EXPECT_EQ(tally.mirrors.baselines, tally.mirror_count);
  EXPECT_EQ(tally.mirrors.divergences, 0U);
  EXPECT_GT(tally.mirrors.frames_lost, 20 * tally.mirror_count);
  EXPECT_GT(tally.returns_to_verified, 10 * tally.mirror_count);
}

}  // namespace
}  // namespace mirrorbus::sim
