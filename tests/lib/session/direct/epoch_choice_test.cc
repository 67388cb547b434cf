#include "lib/session/direct/epoch_choice.h"

#include <gmock/gmock.h>

namespace mirrorbus::client {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Epochs 2 and 1 are heard in turn until there is a verdict. Returns the one that is refused.
uint64_t RefusedEpoch(EpochChoice& choice, wire::Time now) {
  for (int beat = 0; beat < 100; ++beat, now += milliseconds(250)) {
    if (const auto verdict = choice.Hear(2 - beat % 2, now)) return verdict->loser;
  }
  return 0;
}

TEST(EpochChoice, StaysWithAPublisherUntilItIsSilentOrDisconnected) {
  EpochChoice choice(seconds(1));
  choice.Hear(1, wire::Time(seconds(10)));
  choice.Hear(2, wire::Time(seconds(12)));
  EXPECT_EQ(choice.epoch(), 1U);
  choice.Hear(2, wire::Time(seconds(13)));
  EXPECT_EQ(choice.epoch(), 2U);
  choice.Lose();
  choice.Hear(3, wire::Time(seconds(13)));
  EXPECT_EQ(choice.epoch(), 3U);
}

TEST(EpochChoice, RefusesTheYoungerOfTwoUnlessItSawTheOlderSuperseded) {
  EpochChoice newcomer(milliseconds(500));
  EXPECT_EQ(RefusedEpoch(newcomer, wire::Time(seconds(10))), 2U);
  EpochChoice veteran(milliseconds(500));
  veteran.Hear(1, wire::Time(seconds(10)));
  EXPECT_EQ(RefusedEpoch(veteran, wire::Time(seconds(15))), 1U);
}

}  // namespace
}  // namespace mirrorbus::client
