// Which gaps in frame numbers count as loss.
#include "lib/sync/receive/loss_counter.h"

#include <gtest/gtest.h>

namespace mirrorbus::test {
namespace {

TEST(LossCounter, CountsEachMissingFrameOnce) {
  uint64_t lost = 0;
  sync::LossCounter counter(lost);
  for (const uint64_t number : {1, 2, 5, 5, 3}) counter.OnLiveFrame(number);
  EXPECT_EQ(lost, 2U);
  counter.OnSentUpTo(6);
  counter.OnSentUpTo(6);
  counter.OnLiveFrame(7);
  EXPECT_EQ(lost, 3U);
}

TEST(LossCounter, AJumpInNumbersAtASwitchOfPathIsNoLossButMissedCommitsAre) {
  uint64_t lost = 0;
  sync::LossCounter counter(lost);
  counter.Restart(10);
  counter.LeaveBroadcast(/*epoch=*/7);
  counter.BeginSwitch();
  counter.OnLiveFrame(50);
  counter.EndSwitch();
  counter.OnLiveFrame(90);
  EXPECT_EQ(lost, 0U);
  counter.OnReply(/*epoch=*/7, /*commit=*/14);
  EXPECT_EQ(lost, 4U);
}

}  // namespace
}  // namespace mirrorbus::test
