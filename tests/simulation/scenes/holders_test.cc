// A healthy publisher keeps its topic through any trouble of the brokers, and a dead one does not.
#include <optional>

#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

using std::chrono::seconds;

class Holder : public Scene, public testing::WithParamInterface<bool> {
 protected:
  Holder() {
    net_.disk.emplace();
    net_.StartBroker({});
    for (const size_t relay : {1, 2}) net_.StartBroker({.upstream = "0"}, relay);
  }

  // The parameter says whether the topic is durable.
  static Publisher Claim(Program& program, IfTaken if_taken = IfTaken::kStandby) {
    return program.bus.Publish<::sim::Unit>("t", {.if_taken = if_taken, .durable = GetParam()})
        .value();
  }
  bool Becomes(const Publisher& publisher, PublisherState state, Duration most = seconds(30)) {
    return RunUntil([&] { return publisher.state() == state; }, most);
  }
  void Commit() {
    ASSERT_TRUE(Becomes(*holder_, PublisherState::kLive)) << holder_->status();
    ASSERT_EQ(holder_->Commit(), absl::OkStatus());
    ASSERT_TRUE(RunUntil([this] { return holder_->unacked_commits() == 0; }));
  }
  Program& StartHolder(std::string_view endpoints = "0") {
    Program& program = Start(endpoints);
    holder_ = Claim(program);
    Commit();
    return program;
  }
  void StartStandby() {
    standby_ = Claim(Start());
    standby_->OnLoaded([] { ADD_FAILURE() << "the standby got the topic"; });
    ASSERT_TRUE(Becomes(*standby_, PublisherState::kStandby));
  }
  void ExpectNoHandover() {
    RunFor(seconds(25));
    Commit();
    EXPECT_EQ(standby_->state(), PublisherState::kStandby);
  }
  void RestartBroker() {
    net_.KillBroker(/*closed=*/true);
    RunFor(seconds(1));
    net_.StartBroker({});
  }
  // It is healthy, but its way to the broker takes this long to mend.
  void Delay(Program& program, Duration time) { program.port.mute_until = net_.now() + time; }

  std::optional<Publisher> holder_;
  std::optional<Publisher> standby_;
};

TEST_P(Holder, KeepsItsTopicThroughPausesOfAnyLength) {
  Program& program = StartHolder();
  StartStandby();
  for (const Duration pause : {seconds(4), seconds(60)}) {
    Delay(program, pause + seconds(2));
    program.port.Reconnect();  // The broker finds the connection closed when it wakes.
    PauseBrokers(pause);
    ExpectNoHandover();
  }
}

TEST_P(Holder, KeepsItsTopicThroughAPauseThatFallsInItsTimeToReturn) {
  Program& program = StartHolder();
  StartStandby();
  RestartBroker();
  Delay(program, seconds(34));
  RunFor(seconds(2));
  PauseBrokers(seconds(30));
  ExpectNoHandover();
}

TEST_P(Holder, KeepsItsTopicThroughARestartIfItReturnsWithinItsTimeout) {
  Program& program = StartHolder();
  StartStandby();
  RestartBroker();
  Delay(program, seconds(8));
  ExpectNoHandover();
}

TEST_P(Holder, KeepsItsTopicFromAStandbyThatStartsWhileTheBrokerIsDown) {
  Program& program = StartHolder();
  net_.KillBroker(/*closed=*/true);
  standby_ = Claim(Start());
  RestartBroker();
  // Only storage can tell the broker that there is a holder to wait for.
  Delay(program, GetParam() ? Duration(seconds(8)) : std::chrono::milliseconds(500));
  ExpectNoHandover();
}

TEST_P(Holder, KeepsItsTopicFromASecondPublisherThatReachesARestartedBrokerFirst) {
  Program& program = StartHolder();
  RestartBroker();
  Delay(program, std::chrono::milliseconds(500));
  const Publisher second = Claim(Start(), IfTaken::kFail);
  EXPECT_TRUE(Becomes(second, PublisherState::kFailed));
  Commit();
}

TEST_P(Holder, KeepsItsTopicWhileTheLeaseHasRunOut) {
  Program& program = StartHolder();
  StartStandby();
  net_.hub()->Apply({.lease_until = net_.now()}, net_.now());
  RunFor(seconds(40));
  net_.hub()->Apply({.lease_until = wire::kNever}, net_.now());
  Delay(program, seconds(6));
  ExpectNoHandover();
}

TEST_P(Holder, KeepsItsTopicWhenItsRelayDiesOrLosesItsUpstream) {
  Program& program = StartHolder("1,2");
  StartStandby();
  net_.Isolate(1, net_.now() + seconds(5));
  ExpectNoHandover();
  Delay(program, seconds(4));
  net_.KillBroker(/*closed=*/true, program.port.endpoint() == "1" ? 1 : 2);
  ExpectNoHandover();
}

TEST_P(Holder, KeepsItsTopicWhenItGivesUpOnARelayThatItCannotHear) {
  Program& program = StartHolder("1");
  StartStandby();
  program.port.deaf_until = net_.now() + seconds(5);
  ExpectNoHandover();
}

TEST_P(Holder, LosesItsTopicSoonAfterItDies) {
  for (const char* endpoints : {"0", "1"}) {
    for (const bool closed : {true, false}) {
      Program& program = StartHolder(endpoints);
      standby_ = Claim(Start());
      RunFor(seconds(12));
      program.Kill(closed);
      EXPECT_TRUE(Becomes(*standby_, PublisherState::kLive, seconds(closed ? 1 : 11)));
      standby_.reset();
    }
  }
}

TEST_P(Holder, LosesItsTopicAfterItsTimeoutIfItDiesWithTheBroker) {
  Program& program = StartHolder();
  standby_ = Claim(Start());
  ASSERT_TRUE(Becomes(*standby_, PublisherState::kStandby));
  program.Kill(/*closed=*/true);
  RestartBroker();
  EXPECT_TRUE(Becomes(*standby_, PublisherState::kLive, seconds(12)));
}

TEST_P(Holder, IsNotAwaitedAfterARestartOnceItHasClosed) {
  StartHolder();
  holder_.reset();
  RunFor(seconds(1));
  RestartBroker();
  EXPECT_TRUE(Becomes(Claim(Start()), PublisherState::kLive, seconds(1)));
}

INSTANTIATE_TEST_SUITE_P(DurableOrNot, Holder, testing::Bool());

}  // namespace
}  // namespace mirrorbus::sim
