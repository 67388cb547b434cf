#include "brokers/placement/placement.h"

#include <gtest/gtest.h>

#include "brokers/placement/cluster/cluster_placement.h"
#include "brokers/placement/relay/relay_placement.h"

namespace mirrorbus::broker {
namespace {

// No uplink is ever run, so none is dialled, and none is up.
class Placements : public testing::Test {
 protected:
  using Scope = Placement::Scope;
  using Action = Placement::Action;

  const Time start_ = Time() + std::chrono::hours(1);
  UplinkPool uplinks_{nullptr, nullptr};
  ServingLease lease_{/*needed=*/true};
  std::vector<std::string> located_;
  std::vector<std::string> avoided_;
  StandalonePlacement standalone_;
  RelayPlacement relay_{"root", uplinks_, start_};
  ClusterPlacement cluster_{
      {.endpoint = "a",
       .locate = [this](const std::string& topic) { located_.push_back(topic); },
       .avoid = [this](std::vector<std::string> endpoints) { avoided_ = std::move(endpoints); }},
      uplinks_,
      lease_};
};

TEST_F(Placements, ATopicLivesHereOrUpstreamOrWhereTheClusterWillSay) {
  EXPECT_EQ(standalone_.Locate("t").kind, HomeKind::kHere);
  EXPECT_EQ(relay_.Locate("t").kind, HomeKind::kAway);
  EXPECT_EQ(relay_.Locate("t").endpoint, "root");
  EXPECT_EQ(cluster_.Locate("t").kind, HomeKind::kUnknown);
  EXPECT_EQ(located_, std::vector<std::string>{"t"});
}

TEST_F(Placements, ARequestAboutAPrefixGoesToEveryMemberOnlyOnce) {
  EXPECT_EQ(standalone_.ScopeOfListing(/*local=*/false), Scope::kThisBroker);
  EXPECT_EQ(relay_.ScopeOfListing(/*local=*/true), Scope::kUpstream);
  EXPECT_EQ(cluster_.ScopeOfListing(/*local=*/false), Scope::kEveryMember);
  EXPECT_EQ(cluster_.ScopeOfListing(/*local=*/true), Scope::kThisBroker);
}

TEST_F(Placements, ARemovalIsOfAPrefixOnlyIfNoTopicCanHaveTheName) {
  EXPECT_TRUE(standalone_.RemovesTopic({.name = "t*", .known = true}));
  EXPECT_FALSE(standalone_.RemovesTopic({.name = "t*"}));
  EXPECT_TRUE(relay_.RemovesTopic({.name = "t*"}));
  EXPECT_TRUE(cluster_.RemovesTopic({.name = "t"}));
  EXPECT_FALSE(cluster_.RemovesTopic({.name = "t*", .known = true}));
  EXPECT_TRUE(cluster_.RemovesTopic({.name = "t*", .stored_in_cluster = true}));
  EXPECT_FALSE(cluster_.RemovesTopic({.name = "t", .local = true}));
  EXPECT_TRUE(cluster_.RemovesTopic({.name = "t*", .local = true, .exists_here = true}));
}

TEST_F(Placements, DamageThatIsSeenAfterTheLeaseMeansALostHome) {
  const Time end = start_ + std::chrono::seconds(3);
  lease_.Renew(end, start_);
  EXPECT_TRUE(cluster_.HasLostHome(absl::AbortedError(""), start_));
  EXPECT_FALSE(cluster_.HasLostHome(absl::DataLossError(""), start_));
  EXPECT_TRUE(cluster_.HasLostHome(absl::DataLossError(""), end));
  EXPECT_FALSE(standalone_.HasLostHome(absl::DataLossError(""), end));
}

TEST_F(Placements, ARelayWithNoUpstreamTurnsItsClientsAwayNowAndThen) {
  const Time first = start_ + RelayPlacement::kFirstAdvice;
  EXPECT_EQ(relay_.OnTimer(start_), Action::kNone);
  EXPECT_EQ(relay_.OnTimer(first), Action::kTurnClientsAway);
  EXPECT_EQ(relay_.OnTimer(first + RelayPlacement::kFirstAdvice), Action::kNone);
  EXPECT_EQ(relay_.OnTimer(first + RelayPlacement::kAdviceInterval), Action::kTurnClientsAway);
}

TEST_F(Placements, SilentMembersAreAvoidedOnlyWhileTheLeaseHolds) {
  const Time later = start_ + MemberReachability::kPatience;
  cluster_.SetMembers({"a", "b"}, start_);
  cluster_.OnTimer(later);
  EXPECT_FALSE(cluster_.IsUnreachable("b"));
  EXPECT_TRUE(cluster_.health().ok());
  lease_.Renew(wire::kNever, later);
  EXPECT_EQ(cluster_.OnTimer(later + MemberReachability::kPatience), Action::kReviewFanOuts);
  EXPECT_TRUE(cluster_.IsUnreachable("b"));
  EXPECT_EQ(avoided_, (std::vector<std::string>{"a", "b"}));
  EXPECT_FALSE(cluster_.health().ok());
}

}  // namespace
}  // namespace mirrorbus::broker
