#include "brokers/directory/listing_visibility.h"

#include <gtest/gtest.h>

#include "lib/transport/keys.h"

namespace mirrorbus::broker {
namespace {

class Visibility : public testing::Test {
 protected:
  ListingVisibility Direct(const std::string& user, std::string_view topic) const {
    return VisibilityOf(topic, {{user}}, {user}, policy_);
  }
  ListingVisibility Relayed(const std::string& user, std::string_view topic) const {
    return VisibilityOf(topic, {{user}, /*via=*/{1}}, {"relay"}, policy_);
  }

  const Policy policy_ = Policy::Make({transport::NewSecretKey(),
                                       {{.name = "reader", .subscribe = {"docs/*"}},
                                        {.name = "writer", .write = {"*"}},
                                        {.name = "admin", .admin = {"*"}},
                                        {.name = "relay", .relay = {"docs/public"}}}})
                             .value();
};

TEST_F(Visibility, FollowsTheRequestersRights) {
  EXPECT_EQ(Direct("reader", "docs/a"), ListingVisibility::kIfAdmitted);
  EXPECT_EQ(Direct("reader", "games/a"), ListingVisibility::kHidden);
  EXPECT_EQ(Direct("writer", "docs/a"), ListingVisibility::kHidden);
  EXPECT_EQ(Direct("admin", "docs/a"), ListingVisibility::kAlways);
}

TEST_F(Visibility, ThroughARelayNeedsTheRelaysRightToo) {
  EXPECT_EQ(Relayed("reader", "docs/public"), ListingVisibility::kIfAdmitted);
  EXPECT_EQ(Relayed("writer", "docs/public"), ListingVisibility::kHidden);
  EXPECT_EQ(Relayed("admin", "docs/a"), ListingVisibility::kHidden);
}

TEST_F(Visibility, AdmissionMattersOnlyToASubscriber) {
  EXPECT_FALSE(IsShown(ListingVisibility::kHidden, /*admitted=*/true));
  EXPECT_FALSE(IsShown(ListingVisibility::kIfAdmitted, /*admitted=*/false));
  EXPECT_TRUE(IsShown(ListingVisibility::kIfAdmitted, /*admitted=*/true));
  EXPECT_TRUE(IsShown(ListingVisibility::kAlways, /*admitted=*/false));
}

}  // namespace
}  // namespace mirrorbus::broker
