#include "brokers/topic/subscribers/writer_pacing.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

TEST(WriterPacing, HoldsOnlyACrowdAndNeverForLong) {
  constexpr int64_t kHalf = WriterPacing::kLeastWriters / 2;
  WriterPacing pacing;
  wire::Time now = wire::Time() + std::chrono::hours(1);
  EXPECT_EQ(pacing.OnCommit(kHalf, now), Duration::zero());
  EXPECT_EQ(pacing.OnCommit(kHalf, now), 2 * kHalf * WriterPacing::kHoldPerWriter);
  now += 2 * WriterPacing::kLongestHold;
  EXPECT_EQ(pacing.OnCommit(kHalf, now), Duration::zero());
  EXPECT_EQ(pacing.OnCommit(10'000, now), WriterPacing::kLongestHold);
}

}  // namespace
}  // namespace mirrorbus::broker
