#include "brokers/topic/views/tier_schedule.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

using namespace std::chrono_literals;

constexpr sync::Time kTierOrigin = sync::Time() + 1h;

TEST(TierSchedule, ATierThatHadChangesIsDueAtItsNextInterval) {
  TierSchedule schedule;
  schedule.SetIntervals({0ms, 100ms, 500ms});
  schedule.OnSent(std::array<size_t, 3>{10, 10, 0}, 100, kTierOrigin + 130ms);
  EXPECT_EQ(schedule.due(0), kTierOrigin + 130ms);
  EXPECT_EQ(schedule.due(1), kTierOrigin + 200ms);
  EXPECT_LT(schedule.due(2), kTierOrigin);
  schedule.SetIntervals({0ms, 50ms, 500ms});
  EXPECT_LT(schedule.due(1), kTierOrigin);
}

TEST(TierSchedule, FarTiersRestForTheirShareOfAWaitButNotForEver) {
  TierSchedule schedule;
  schedule.SetIntervals({0ms, 0ms, 0ms});
  const auto send_and_wait = [&](Duration wait) {
    schedule.OnSent(std::array<size_t, 3>{250, 250, 500}, 1000, kTierOrigin);
    schedule.OnWaited(wait, kTierOrigin);
  };
  send_and_wait(sync::kSpareTime);
  EXPECT_EQ(schedule.due(2), kTierOrigin);
  send_and_wait(sync::kSpareTime + 100ms);
  schedule.OnWaited(1s, kTierOrigin);  // A frame answers only for the wait of the next.
  EXPECT_EQ(schedule.due(0), kTierOrigin);
  EXPECT_EQ(schedule.due(1), kTierOrigin + 100ms);
  EXPECT_EQ(schedule.due(2), kTierOrigin + 300ms);
  send_and_wait(1min);
  EXPECT_EQ(schedule.due(2), kTierOrigin + sync::kMostTierRest);
}

}  // namespace
}  // namespace mirrorbus::broker
