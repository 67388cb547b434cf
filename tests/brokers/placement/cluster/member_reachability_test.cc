#include "brokers/placement/cluster/member_reachability.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

TEST(MemberReachability, OneIsUnreachableOnceItHasHadNoSessionAndBeenSilentForAWhile) {
  using Endpoints = std::vector<std::string>;
  constexpr Duration kPatience = MemberReachability::kPatience;
  const wire::Time start = wire::Time() + std::chrono::hours(1);
  MemberReachability members;
  members.Set({"a", "b", "c"}, start);
  members.OnSession("a", start);
  members.OnSession("b", start + kPatience / 2);
  members.OnNoSession("b");
  EXPECT_TRUE(members.Review(start + kPatience * 3 / 4));
  EXPECT_EQ(members.unreachable(), Endpoints{});

  EXPECT_EQ(members.Deadline(), start + kPatience);
  EXPECT_TRUE(members.Review(start + kPatience));
  EXPECT_FALSE(members.Review(start + kPatience));
  EXPECT_EQ(members.unreachable(), Endpoints{"c"});
  EXPECT_FALSE(members.IsCutOff("a"));
  EXPECT_TRUE(members.IsCutOff("c"));

  members.Review(start + 2 * kPatience);
  EXPECT_EQ(members.unreachable(), (Endpoints{"b", "c"}));
  EXPECT_TRUE(members.IsCutOff("a"));
  members.RestartPatience(start + 2 * kPatience);
  EXPECT_TRUE(members.Review(start + 2 * kPatience));
  EXPECT_EQ(members.unreachable(), Endpoints{});
}

}  // namespace
}  // namespace mirrorbus::broker
