// Who gets a topic.
#include "brokers/topic/publishers/publisher_election.h"

#include <gtest/gtest.h>

#include "brokers/common/serving_clock.h"

namespace mirrorbus::broker {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

const Time kStart = Time() + std::chrono::hours(1);
constexpr Duration kTimeout = seconds(10);

Candidate CandidateOf(uint32_t epoch, fb::IfTaken if_taken = fb::IfTaken::Fail) {
  return {{.id = {1, epoch}, .note = {.epoch = epoch, .if_taken = if_taken}}};
}

Candidate ReturnOf(uint32_t epoch) {
  Candidate candidate = CandidateOf(epoch);
  candidate.note.held = candidate.may_reclaim = true;
  return candidate;
}

TEST(PublisherElection, GoesThroughItsStates) {
  using HolderState = PublisherElection::HolderState;
  PublisherElection election(kTimeout, kStart);
  election.ExpectHolder(kStart);
  EXPECT_FALSE(election.Add(CandidateOf(1), kStart).granted);
  EXPECT_EQ(election.state(), HolderState::kExpected);
  EXPECT_TRUE(election.OnTimer(kStart + PublisherElection::kRedialTime).granted);
  EXPECT_EQ(election.state(), HolderState::kHeld);
  election.Withdraw(CandidateOf(1).id, seconds(1), kStart + seconds(3));
  EXPECT_EQ(election.state(), HolderState::kReserved);
  EXPECT_EQ(election.Deadline(kStart + seconds(3)), kStart + seconds(4));
  election.OnTimer(kStart + seconds(4));
  EXPECT_EQ(election.state(), HolderState::kVacant);
}

TEST(PublisherElection, APublisherOnTwoChannelsIsAskedAgainOnlyIfARelaySpokeForIt) {
  for (const bool relayed : {true, false}) {
    PublisherElection election(kTimeout, kStart);
    election.Add(CandidateOf(1), kStart);
    Candidate again = CandidateOf(1);
    again.id.session = 2;
    if (relayed) again.requester.via = {9};
    EXPECT_EQ(election.Add(again, kStart).rejected.at(0).second,
              relayed ? PublisherElection::Rejection::kAskAgain
                      : PublisherElection::Rejection::kSuperseded);
  }
}

TEST(PublisherElection, ARestartedPublisherWinsIfTheHolderGoesWithinTheGrace) {
  PublisherElection election(kTimeout, kStart);
  EXPECT_TRUE(election.Add(CandidateOf(1), kStart).granted);
  EXPECT_FALSE(election.Add(CandidateOf(2), kStart).granted);
  EXPECT_EQ(election.Withdraw(CandidateOf(1).id, {}, kStart + milliseconds(100)).displaced, 1U);
  EXPECT_EQ(election.Add(CandidateOf(1), kStart + seconds(1)).rejected.at(0).second,
            PublisherElection::Rejection::kSuperseded);
}

TEST(PublisherElection, AfterABrokerRestartASuccessorStillOustsWhomItDisplaced) {
  PublisherElection election(kTimeout, kStart);
  election.Add(CandidateOf(1), kStart);
  Candidate successor = CandidateOf(2);
  successor.note.displaced = 1;
  EXPECT_EQ(election.Add(successor, kStart).ousted, CandidateOf(1).id);
}

TEST(PublisherElection, AfterABrokerRestartAStandbyLetsTheHolderReturnFirst) {
  PublisherElection election(kTimeout, kStart);
  Candidate standby = CandidateOf(2, fb::IfTaken::Standby);
  standby.note.waited = true;
  EXPECT_FALSE(election.Add(standby, kStart).granted);
  EXPECT_FALSE(election.Add(CandidateOf(3, fb::IfTaken::Standby), kStart).granted);
  EXPECT_EQ(election.Deadline(kStart), kStart + kTimeout);
  EXPECT_TRUE(election.Add(ReturnOf(1), kStart + seconds(1)).granted);
  EXPECT_TRUE(election.Withdraw(CandidateOf(1).id, {}, kStart + seconds(2)).granted);
  EXPECT_EQ(election.holder().value_or(Candidate()).note.epoch, 2U);
}

TEST(PublisherElection, ANewcomerWaitsOutAReservationAndIsRefusedOnlyIfTheHolderReturns) {
  for (const bool returns : {true, false}) {
    PublisherElection election(kTimeout, kStart);
    election.Add(CandidateOf(1), kStart);
    election.Withdraw(CandidateOf(1).id, seconds(5), kStart);
    EXPECT_FALSE(election.Add(CandidateOf(2), kStart).granted);
    EXPECT_TRUE(election.OnTimer(kStart + seconds(4)).rejected.empty());
    if (returns) election.Add(ReturnOf(1), kStart + seconds(4));
    EXPECT_EQ(election.OnTimer(kStart + seconds(5)).rejected.size(), returns ? 1U : 0U);
    EXPECT_EQ(election.holder().value_or(Candidate()).note.epoch, returns ? 1U : 2U);
  }
}

TEST(PublisherElection, AHolderTakesItsTopicBackFromANewcomerOnlyInTimeAndNeverFromAReplacement) {
  const auto reclaims = [](const Candidate& newcomer, const Candidate& holder, Duration after) {
    PublisherElection election(kTimeout, kStart);
    election.Add(newcomer, kStart);
    return election.Add(holder, kStart + after).granted;
  };
  EXPECT_TRUE(reclaims(CandidateOf(2), ReturnOf(1), seconds(9)));
  EXPECT_FALSE(reclaims(CandidateOf(2), ReturnOf(1), kTimeout));
  EXPECT_FALSE(reclaims(CandidateOf(2, fb::IfTaken::Replace), ReturnOf(1), {}));
  EXPECT_FALSE(reclaims(ReturnOf(2), ReturnOf(1), {}));
  Candidate outdated = ReturnOf(1);
  outdated.may_reclaim = false;
  EXPECT_FALSE(reclaims(CandidateOf(2), outdated, {}));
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
  PublisherElection election(kTimeout, kStart);
  for (uint32_t epoch = 1; epoch <= 1 + PublisherElection::kMaxWaiting; ++epoch) {
    ASSERT_TRUE(election.Add(CandidateOf(epoch, fb::IfTaken::Standby), kStart).rejected.empty());
  }
  EXPECT_EQ(election.Add(CandidateOf(999, fb::IfTaken::Standby), kStart).rejected.at(0).second,
            PublisherElection::Rejection::kTooManyWaiting);
}

}  // namespace
}  // namespace mirrorbus::broker
