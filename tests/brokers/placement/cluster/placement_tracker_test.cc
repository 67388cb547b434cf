// Which topics a broker of a cluster asks a home for.
#include "brokers/placement/cluster/placement_tracker.h"

#include <gtest/gtest.h>

namespace mirrorbus::cluster {
namespace {

TEST(PlacementTracker, AHomeIsAskedForAgainWhenItsBrokerGoesWithNoNewsOfTheTopic) {
  PlacementTracker tracker(1, "one", {});
  tracker.OnBrokers({1, 2, 3});
  for (const uint64_t broker : {1, 2, 3}) {
    const std::string topic = "at " + std::to_string(broker);
    tracker.Locate(topic);
    tracker.OnRow({.topic = topic, .broker = broker, .endpoint = topic}, /*claimed=*/true, {});
  }
  tracker.OnBrokers({1, 2, 3, 4});
  EXPECT_FALSE(tracker.asking());
  tracker.OnBrokers({1, 3, 4});
  EXPECT_EQ(tracker.ToClaim(10), std::vector<std::string>{"at 2"});
}

}  // namespace
}  // namespace mirrorbus::cluster
