#include "brokers/topic/subscribers/failover_history.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

TEST(FailoverHistory, KeepsOneToTwoSpansUnlessHistoryGrowsLarge) {
  const wire::Time start = wire::Time() + std::chrono::hours(1);
  FailoverHistory history;
  history.Restart(10);
  EXPECT_EQ(history.OldestBase(20, false, start), UINT64_MAX);
  history.Enable();
  EXPECT_EQ(history.OldestBase(20, false, start), 10U);
  EXPECT_EQ(history.OldestBase(30, false, start + FailoverHistory::kSpan / 2), 10U);
  EXPECT_EQ(history.OldestBase(40, false, start + FailoverHistory::kSpan), 20U);
  EXPECT_EQ(history.OldestBase(50, true, start + FailoverHistory::kSpan), 40U);
}

}  // namespace
}  // namespace mirrorbus::broker
