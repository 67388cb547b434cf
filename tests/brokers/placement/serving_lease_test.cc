#include "brokers/placement/serving_lease.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

TEST(ServingLease, HoldsFromATimelyRenewalUntilItRunsOut) {
  const wire::Time start = wire::Time() + std::chrono::hours(1);
  const wire::Time end = start + std::chrono::seconds(3);
  EXPECT_FALSE(ServingLease(/*needed=*/false).Lapses(end));
  ServingLease lease(/*needed=*/true);
  lease.Renew(start, start);
  EXPECT_TRUE(lease.lapsed());
  lease.Renew(end, start);
  EXPECT_FALSE(lease.lapsed() || lease.Lapses(start));
  EXPECT_EQ(lease.Deadline(), end);
  EXPECT_TRUE(lease.Lapses(end));
  EXPECT_FALSE(lease.Lapses(end));
  EXPECT_TRUE(lease.lapsed());
  EXPECT_EQ(lease.Deadline(), wire::kNever);
}

}  // namespace
}  // namespace mirrorbus::broker
