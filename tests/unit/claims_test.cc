// Who gets a topic, and whom a direct subscriber follows.
#include "brokers/claims.h"

#include <gtest/gtest.h>

#include "lib/client/epoch_choice.h"

namespace mirrorbus::broker {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

const Time kStart = Time() + std::chrono::hours(1);

Claim ClaimOf(uint32_t epoch, fb::IfTaken if_taken = fb::IfTaken::Fail) {
  return {{nullptr, epoch}, epoch, if_taken};
}

TEST(Claims, ARestartedPublisherWinsIfTheHolderGoesWithinTheGrace) {
  Claims claims;
  EXPECT_TRUE(claims.Add(ClaimOf(1), kStart).granted);
  EXPECT_FALSE(claims.Add(ClaimOf(2), kStart).granted);
  EXPECT_EQ(claims.Withdraw(ClaimOf(1).seat, kStart + milliseconds(100)).displaced, 1U);
  EXPECT_EQ(claims.Add(ClaimOf(1), kStart + seconds(1)).refused.at(0).second,
            Claims::Refusal::kSuperseded);
}

TEST(Claims, AfterABrokerRestartASuccessorStillOustsWhomItDisplaced) {
  Claims claims;
  claims.Add(ClaimOf(1), kStart);
  Claim successor = ClaimOf(2);
  successor.displaced = 1;
  EXPECT_EQ(claims.Add(successor, kStart).ousted, ClaimOf(1).seat);
}

TEST(Claims, AfterABrokerRestartAStandbyLetsTheHolderReturnFirst) {
  Claims claims;
  Claim standby = ClaimOf(2, fb::IfTaken::Standby);
  standby.not_before = kStart + seconds(2);
  EXPECT_FALSE(claims.Add(standby, kStart).granted);
  EXPECT_EQ(claims.Deadline(kStart), standby.not_before);
  EXPECT_TRUE(claims.Add(ClaimOf(1), kStart + seconds(1)).granted);
}

TEST(Claims, TheQueueOfStandbysHasALimit) {
  Claims claims;
  for (uint32_t epoch = 1; epoch <= 1 + Claims::kMaxWaiting; ++epoch) {
    ASSERT_TRUE(claims.Add(ClaimOf(epoch, fb::IfTaken::Standby), kStart).refused.empty());
  }
  EXPECT_EQ(claims.Add(ClaimOf(999, fb::IfTaken::Standby), kStart).refused.at(0).second,
            Claims::Refusal::kCrowded);
}

// Both speak in turn until one is refused.
uint64_t Contest(client::EpochChoice& choice, Time now) {
  for (int beat = 0; beat < 100; ++beat, now += milliseconds(250)) {
    if (const auto verdict = choice.Hear(2 - beat % 2, now)) return verdict->loser;
  }
  return 0;
}

TEST(EpochChoice, RefusesTheYoungerOfTwoUnlessItSawTheOlderSuperseded) {
  client::EpochChoice newcomer(milliseconds(500));
  EXPECT_EQ(Contest(newcomer, kStart), 2U);
  client::EpochChoice veteran(milliseconds(500));
  veteran.Hear(1, kStart);
  EXPECT_EQ(Contest(veteran, kStart + seconds(5)), 1U);
}

}  // namespace
}  // namespace mirrorbus::broker
