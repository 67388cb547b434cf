// Processes that are killed and come back, and publishers that succeed one another.
#include <algorithm>

#include "tests/process/fixture.h"

namespace mirrorbus::test {
namespace {

// The letters are the broker, the publisher and a subscriber, in the order that they are killed.
// They come back in the same order. A mirror in this process lives through it all.
class KillOrder : public BusTest, public testing::WithParamInterface<std::string_view> {
 protected:
  void Start(char role) {
    if (role == 'B')
      peers_[role] = std::make_unique<Peer>(std::vector<std::string>{"broker", endpoint_});
    if (role == 'S') peers_[role] = std::make_unique<Peer>(BrokerClient("subscribe", endpoint_));
    if (role == 'P') {
      peers_[role] = std::make_unique<Peer>(BrokerClient("publish", endpoint_));
      peers_[role]->Ask("set run " + std::to_string(++runs_));
      peers_[role]->Ask("churn 1");
    }
  }

  std::map<char, std::unique_ptr<Peer>> peers_;
  int runs_ = 0;
};
INSTANTIATE_TEST_SUITE_P(, KillOrder, testing::Values("BPS", "BSP", "PBS", "PSB", "SBP", "SPB"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(KillOrder, MirrorsLeftEmptyOrWrong) {
  for (const char role : GetParam()) Start(role);
  Mirror survivor = Subscribe(ViaBroker({.timeout = seconds(1)}));
  const auto& items = survivor.Collection<world::Item>();
  ASSERT_TRUE(Until([&] { return survivor.last_commit().number > 50; }));
  survivor.OnCommit([&](const CommitInfo&, bool) { EXPECT_TRUE(items.Find("run")); });

  for (const char role : GetParam()) {
    peers_[role]->Kill();
    PollFor(milliseconds(20));  // Lets the others act on the loss.
  }
  ASSERT_TRUE(Becomes(survivor, MirrorState::kStale));
  EXPECT_EQ(items.Find("run").value().value(), 1);

  for (const char role : GetParam()) Start(role);
  ASSERT_TRUE(Until([&] { return items.Find("run").value().value() == 2; }));
  peers_['P']->Ask("churn 0");
  const std::string contents = peers_['P']->Ask("contents");
  EXPECT_TRUE(Holds(survivor, contents));
  EXPECT_TRUE(Holds(*peers_['S'], contents));
  EXPECT_EQ(survivor.stats().divergences, 0);
}

using Restart = BusTest;

TEST_F(Restart, EmptyWorldFromABrokerThatIsNotYetRefilled) {
  std::optional<Peer> broker(std::in_place, std::vector<std::string>{"broker", endpoint_});
  Peer publisher(BrokerClient("publish", endpoint_));
  publisher.Ask("set a 1");
  Mirror mirror = Subscribe(ViaBroker({.timeout = seconds(1)}));
  ASSERT_TRUE(Holds(mirror, "a=1"));
  Events events(mirror);

  publisher.Pause();
  broker->Kill();
  ASSERT_TRUE(Becomes(mirror, MirrorState::kStale));
  broker.emplace(std::vector<std::string>{"broker", endpoint_});
  // On the same link, so its answer shows that the first mirror has met the empty broker too.
  Mirror witness = Subscribe(buses_.back(), "other");
  ASSERT_TRUE(Becomes(witness, MirrorState::kAbsent));
  EXPECT_EQ(mirror.state(), MirrorState::kStale);
  EXPECT_FALSE(mirror.has_publisher());
  EXPECT_EQ(ContentsOf(mirror), "a=1");

  publisher.Resume();
  EXPECT_TRUE(Holds(mirror, "a=1"));
  EXPECT_EQ(events.Take(), "");
}

TEST_F(Restart, WatcherDeadAfterARestart) {
  std::optional<Peer> broker(std::in_place, std::vector<std::string>{"broker", endpoint_});
  const Bus publishing = ViaBroker();
  Writer writer(publishing, kTopic);
  Writer empty_writer(publishing, "empty");
  writer.Set("a", 1);
  empty_writer.Commit();
  Mirror polling = Subscribe(ViaBroker());
  Mirror on_empty = Subscribe(ViaBroker(), "empty");
  Mirror idle = Subscribe(ViaBroker());
  ASSERT_TRUE(Holds(polling, "a=1"));
  ASSERT_TRUE(Holds(on_empty, ""));
  ASSERT_TRUE(Holds(idle, "a=1"));
  const Bus idle_bus = buses_.back();
  buses_.pop_back();

  broker.emplace(std::vector<std::string>{"broker", endpoint_});
  writer.Set("a", 2);
  empty_writer.Set("b", 3);
  EXPECT_TRUE(Holds(polling, "a=2"));
  EXPECT_TRUE(Holds(on_empty, "b=3"));
  ASSERT_EQ(ContentsOf(idle), "a=1");
  Polled(idle_bus);
  EXPECT_TRUE(Holds(idle, "a=2"));
}

// Clients have no names to collide: the same command line is all that two of them can share.
TEST_F(Restart, RouterIdentityReuse) {
  Peer broker({"broker", endpoint_});
  Writer writer(ViaBroker(), kTopic);
  writer.Set("before", 1);
  std::optional<Peer> subscriber(std::in_place, BrokerClient("subscribe", endpoint_));
  ASSERT_TRUE(Holds(*subscriber, "before=1"));

  broker.Pause();
  subscriber.emplace(BrokerClient("subscribe", endpoint_));
  ASSERT_EQ(subscriber->Ask("state"), "connecting");
  broker.Resume();
  Peer twin(BrokerClient("subscribe", endpoint_));
  writer.Set("after", 2);

  for (Peer* peer : {&*subscriber, &twin}) {
    EXPECT_TRUE(Holds(*peer, "after=2 before=1"));
    EXPECT_EQ(peer->Number("baselines"), 1);
    EXPECT_EQ(peer->Number("divergences"), 0);
  }
}

class PublisherRestart : public WiringTest {};
MB_TEST_IN_BOTH_WIRINGS(PublisherRestart);

TEST_P(PublisherRestart, LockedOutByItsDeadPredecessor) {
  StartBrokerIfWired({.client_timeout = std::chrono::hours(1)});
  Peer first(PublisherPeer());
  for (const char* command : {"set kept 1", "set changed 2", "set dropped 3"}) first.Ask(command);
  Mirror mirror = Subscribe(SubscriberBus());
  ASSERT_TRUE(Holds(mirror, "changed=2 dropped=3 kept=1"));
  const EntityId old_id = mirror.Collection<world::Item>().Find("kept")->Id();
  Events events(mirror);

  first.Kill();
  Writer second(PublisherBus(), kTopic);
  second.Put("kept", 1);
  second.Set("changed", 4);

  ASSERT_TRUE(Holds(mirror, "changed=4 kept=1"));
  EXPECT_EQ(second->state(), PublisherState::kLive);
  EXPECT_EQ(mirror.last_commit().number, 1);
  EXPECT_EQ(events.Take(), "removed dropped=3, updated changed=2>4");
  EXPECT_FALSE(mirror.Collection<world::Item>().Find(old_id));
}

// A first publisher, in a process of its own, holds the topic.
class Succession : public BusTest {
 protected:
  void SetUp() override {
    StartBroker();
    holder_.Ask("set held 1");
    ASSERT_TRUE(Holds(mirror_, "held=1"));
  }

  Peer holder_{BrokerClient("publish", endpoint_)};
  Mirror mirror_ = Subscribe(ViaBroker());
};

TEST_F(Succession, SecondPublisherAccepted) {
  Writer second(ViaBroker(), kTopic);
  second.Set("intruder", 1);
  ASSERT_TRUE(Becomes(second, PublisherState::kFailed));
  EXPECT_TRUE(Mentions(second->status(), "publisher"));
  EXPECT_EQ(second->Commit(), second->status());
  holder_.Ask("set held 2");
  EXPECT_TRUE(Holds(mirror_, "held=2"));
}

TEST_F(Succession, StandbyThatJumpsInOrNeverDoes) {
  Writer standby(ViaBroker(), kTopic, {.if_taken = IfTaken::kStandby});
  standby.Set("standby", 1);
  ASSERT_TRUE(Becomes(standby, PublisherState::kStandby));
  holder_.Ask("set held 2");
  ASSERT_TRUE(Holds(mirror_, "held=2"));
  EXPECT_EQ(standby->state(), PublisherState::kStandby);

  holder_.Kill();
  EXPECT_TRUE(Becomes(standby, PublisherState::kLive));
  EXPECT_TRUE(Holds(mirror_, "standby=1"));
}

TEST_F(Succession, TakeOverThatLosesStateOrIds) {
  holder_.Ask("set other 2");
  ASSERT_TRUE(Holds(mirror_, "held=1 other=2"));
  const EntityId id = mirror_.Collection<world::Item>().Find("held")->Id();
  Events events(mirror_);
  holder_.Kill();
  ASSERT_TRUE(Until([&] { return !mirror_.has_publisher(); }));

  Writer heir(ViaBroker(), kTopic, {.take_over = true});
  EXPECT_FALSE(heir.items().Put({.name = "early"}).ok());
  ASSERT_EQ(heir->WaitLive(kPatience), absl::OkStatus());
  ASSERT_EQ(heir.items().Find("held").value().Id(), id);
  heir.items().Edit(id).set_value(3);
  heir.Commit();

  ASSERT_TRUE(Holds(mirror_, "held=3 other=2"));
  EXPECT_EQ(mirror_.Collection<world::Item>().Find(id).value().name(), "held");
  EXPECT_EQ(events.Take(), "updated held=1>3");
  EXPECT_TRUE(mirror_.has_publisher());
}

TEST_F(Succession, ReplacedPublisherThatGoesOnWriting) {
  Writer second(ViaBroker(), kTopic, {.if_taken = IfTaken::kReplace});
  second.Set("second", 1);
  ASSERT_TRUE(Holds(mirror_, "second=1"));
  Writer third(ViaBroker(), kTopic, {.if_taken = IfTaken::kReplace});
  third.Set("third", 1);

  EXPECT_TRUE(Becomes(second, PublisherState::kFailed));
  EXPECT_FALSE(second->Commit().ok());
  EXPECT_TRUE(Holds(mirror_, "third=1"));
}

TEST_F(Succession, SupersededPublisherAcceptedOnItsReturn) {
  TcpProxy proxy(endpoint_);
  // It asks to replace the holder, which must not let it win the topic back.
  Writer away(Polled(Bus::ViaBroker(proxy.endpoint())), kTopic, {.if_taken = IfTaken::kReplace});
  away.Set("away", 1);
  ASSERT_TRUE(Holds(mirror_, "away=1"));
  proxy.Stall();
  Writer successor(ViaBroker(), kTopic, {.if_taken = IfTaken::kReplace});
  successor.Set("successor", 1);
  ASSERT_TRUE(Holds(mirror_, "successor=1"));
  Events events(mirror_);

  away.Set("away", 2);
  proxy.Cut();
  proxy.Resume();
  EXPECT_TRUE(Becomes(away, PublisherState::kFailed));
  successor.Set("successor", 2);
  EXPECT_TRUE(Holds(mirror_, "successor=2"));
  EXPECT_EQ(events.Take(), "updated successor=1>2");
}

}  // namespace
}  // namespace mirrorbus::test
