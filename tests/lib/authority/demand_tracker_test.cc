#include "lib/authority/demand_tracker.h"

#include <gmock/gmock.h>

#include <vector>

namespace mirrorbus::client {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

std::vector<std::pair<int, bool>> DemandReported(DemandTracker<int>& tracker, seconds now) {
  std::vector<std::pair<int, bool>> reported;
  tracker.Deliver(wire::Time(now),
                  [&](int key, bool wanted) { reported.emplace_back(key, wanted); });
  return reported;
}

TEST(DemandTracker, ReportsNetChangesOnceTheListIsWhole) {
  DemandTracker<int> tracker;
  tracker.OnNote(/*afresh=*/true, /*more=*/true, {});
  tracker.Set(1, true);
  tracker.Set(2, true);
  EXPECT_THAT(DemandReported(tracker, seconds(1)), IsEmpty());
  tracker.OnNote(false, /*more=*/false, {});
  tracker.Set(2, false);
  EXPECT_THAT(DemandReported(tracker, seconds(1)), ElementsAre(Pair(1, true)));
}

TEST(DemandTracker, GivesSubscribersTimeToReturnToARestartedBroker) {
  DemandTracker<int> tracker;
  tracker.Set(1, true);
  tracker.Set(2, true);
  ASSERT_EQ(DemandReported(tracker, seconds(1)).size(), 2U);
  tracker.OnNote(/*afresh=*/true, false, wire::Time(seconds(10)));
  EXPECT_THAT(DemandReported(tracker, seconds(9)), IsEmpty());
  tracker.Set(2, true);
  EXPECT_THAT(DemandReported(tracker, seconds(10)), ElementsAre(Pair(1, false)));
}

}  // namespace
}  // namespace mirrorbus::client
