// Who gets a topic, and whom a direct subscriber follows.
#include "brokers/topic/publishers/publisher_election.h"

#include <gtest/gtest.h>

#include "brokers/common/serving_clock.h"
#include "lib/session/direct/epoch_choice.h"

namespace mirrorbus::broker {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

const Time kStart = Time() + std::chrono::hours(1);
constexpr Duration kTimeout = seconds(10);

Claim ClaimOf(uint32_t epoch, fb::IfTaken if_taken = fb::IfTaken::Fail) {
  return {{nullptr, epoch}, epoch, if_taken};
}

Claim ReturnOf(uint32_t epoch) {
  Claim claim = ClaimOf(epoch);
  claim.held = claim.may_reclaim = true;
  return claim;
}

TEST(PublisherElection, ARestartedPublisherWinsIfTheHolderGoesWithinTheGrace) {
  PublisherElection claims(kTimeout, kStart);
  EXPECT_TRUE(claims.Add(ClaimOf(1), kStart).granted);
  EXPECT_FALSE(claims.Add(ClaimOf(2), kStart).granted);
  EXPECT_EQ(claims.Withdraw(ClaimOf(1).seat, {}, kStart + milliseconds(100)).displaced, 1U);
  EXPECT_EQ(claims.Add(ClaimOf(1), kStart + seconds(1)).refused.at(0).second,
            PublisherElection::Refusal::kSuperseded);
}

TEST(PublisherElection, AfterABrokerRestartASuccessorStillOustsWhomItDisplaced) {
  PublisherElection claims(kTimeout, kStart);
  claims.Add(ClaimOf(1), kStart);
  Claim successor = ClaimOf(2);
  successor.displaced = 1;
  EXPECT_EQ(claims.Add(successor, kStart).ousted, ClaimOf(1).seat);
}

TEST(PublisherElection, AfterABrokerRestartAStandbyLetsTheHolderReturnFirst) {
  PublisherElection claims(kTimeout, kStart);
  Claim standby = ClaimOf(2, fb::IfTaken::Standby);
  standby.waited = true;
  EXPECT_FALSE(claims.Add(standby, kStart).granted);
  EXPECT_FALSE(claims.Add(ClaimOf(3, fb::IfTaken::Standby), kStart).granted);
  EXPECT_EQ(claims.Deadline(kStart), kStart + kTimeout);
  EXPECT_TRUE(claims.Add(ReturnOf(1), kStart + seconds(1)).granted);
  EXPECT_TRUE(claims.Withdraw(ClaimOf(1).seat, {}, kStart + seconds(2)).granted);
  EXPECT_EQ(claims.holder().value_or(Claim()).epoch, 2U);
}

TEST(PublisherElection, ANewcomerWaitsOutAReservationAndIsRefusedOnlyIfTheHolderReturns) {
  for (const bool returns : {true, false}) {
    PublisherElection claims(kTimeout, kStart);
    claims.Add(ClaimOf(1), kStart);
    claims.Withdraw(ClaimOf(1).seat, seconds(5), kStart);
    EXPECT_FALSE(claims.Add(ClaimOf(2), kStart).granted);
    EXPECT_TRUE(claims.OnTimer(kStart + seconds(4)).refused.empty());
    if (returns) claims.Add(ReturnOf(1), kStart + seconds(4));
    EXPECT_EQ(claims.OnTimer(kStart + seconds(5)).refused.size(), returns ? 1U : 0U);
    EXPECT_EQ(claims.holder().value_or(Claim()).epoch, returns ? 1U : 2U);
  }
}

TEST(PublisherElection, AHolderTakesItsTopicBackFromANewcomerOnlyInTimeAndNeverFromAReplacement) {
  const auto reclaims = [](const Claim& newcomer, const Claim& holder, Duration after) {
    PublisherElection claims(kTimeout, kStart);
    claims.Add(newcomer, kStart);
    return claims.Add(holder, kStart + after).granted;
  };
  EXPECT_TRUE(reclaims(ClaimOf(2), ReturnOf(1), seconds(9)));
  EXPECT_FALSE(reclaims(ClaimOf(2), ReturnOf(1), kTimeout));
  EXPECT_FALSE(reclaims(ClaimOf(2, fb::IfTaken::Replace), ReturnOf(1), {}));
  EXPECT_FALSE(reclaims(ReturnOf(2), ReturnOf(1), {}));
  Claim outdated = ReturnOf(1);
  outdated.may_reclaim = false;
  EXPECT_FALSE(reclaims(ClaimOf(2), outdated, {}));
}

TEST(ServingClock, StandsStillInAPauseAndWhileItIsStopped) {
  ServingClock clock(kStart);
  clock.Observe(kStart + seconds(5), wire::kNever);
  EXPECT_EQ(clock.At(kStart + seconds(5)), kStart + seconds(5));
  clock.Observe(kStart + seconds(30), kStart + seconds(6));
  EXPECT_EQ(clock.At(kStart + seconds(30)), kStart + seconds(6));
  clock.SetStopped(true);
  EXPECT_EQ(clock.At(kStart + seconds(40)), kStart + seconds(6));
  clock.Observe(kStart + seconds(50), wire::kNever);
  clock.SetStopped(false);
  EXPECT_EQ(clock.At(kStart + seconds(51)), kStart + seconds(7));
}

TEST(PublisherElection, TheQueueOfStandbysHasALimit) {
  PublisherElection claims(kTimeout, kStart);
  for (uint32_t epoch = 1; epoch <= 1 + PublisherElection::kMaxWaiting; ++epoch) {
    ASSERT_TRUE(claims.Add(ClaimOf(epoch, fb::IfTaken::Standby), kStart).refused.empty());
  }
  EXPECT_EQ(claims.Add(ClaimOf(999, fb::IfTaken::Standby), kStart).refused.at(0).second,
            PublisherElection::Refusal::kCrowded);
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
