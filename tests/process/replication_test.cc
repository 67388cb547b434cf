// Failures of plain replication, with nothing wrong on the network.
#include <csignal>
#include <limits>

#include "tests/process/fixture.h"

namespace mirrorbus::test {
namespace {

class Replication : public WiringTest {
 protected:
  void SetUp() override { StartBrokerIfWired(); }
};
MB_TEST_IN_BOTH_WIRINGS(Replication);

TEST_P(Replication, SlowJoinerThatStartsBeforeThePublisher) {
  Mirror mirror = Subscribe(SubscriberBus());
  ASSERT_TRUE(Becomes(mirror, Direct() ? MirrorState::kConnecting : MirrorState::kAbsent));
  EXPECT_FALSE(mirror.WaitVerified({}).ok());
  Peer publisher(PublisherPeer());
  publisher.Ask("set only 1");
  ASSERT_EQ(mirror.WaitVerified(kPatience), absl::OkStatus());
  EXPECT_EQ(ContentsOf(mirror), "only=1");
}

TEST_P(Replication, SlowJoinerThatStartsWithThePublisher) {
  const Bus publishing = PublisherBus();
  // The race is between a new connection and the only commit, so run it many times.
  for (int round = 0; round < 20; ++round) {
    const std::string topic = "round" + std::to_string(round);
    Writer writer(publishing, topic);
    Mirror mirror = Subscribe(SubscriberBus(), topic);
    PollFor(std::chrono::microseconds(200 * round));
    writer.Set("only", round);
    ASSERT_TRUE(Holds(mirror, writer.contents()));
  }
}

TEST_P(Replication, SlowJoinerThatStartsAfterThePublisher) {
  Peer publisher(PublisherPeer());
  publisher.Ask("set only 1");
  Mirror mirror = Subscribe(SubscriberBus());
  ASSERT_EQ(mirror.WaitVerified(kPatience), absl::OkStatus());
  EXPECT_EQ(ContentsOf(mirror), "only=1");
  EXPECT_EQ(mirror.last_commit().number, 1);
}

TEST_P(Replication, UnalignedReceiveBuffers) {
  const Bus publishing = PublisherBus();
  const Bus subscribing = SubscriberBus();
  for (size_t length = 1; length <= 16; ++length) {
    const std::string topic(length, 't');
    Writer writer(publishing, topic);
    Mirror mirror = Subscribe(subscribing, topic);
    // A baseline, then deltas.
    for (int commit = 1; commit <= 3; ++commit) {
      const int64_t value = std::numeric_limits<int64_t>::min() + commit * length;
      const double weight = 1e300 / 7 / commit / length;
      ASSERT_TRUE(writer.items().Put({.name = topic, .value = value, .weight = weight}).ok());
      writer.Commit();
      ASSERT_TRUE(Holds(mirror, topic + "=" + std::to_string(value)));
      EXPECT_EQ(mirror.Collection<world::Item>().Find(topic)->weight(), weight);
    }
    EXPECT_EQ(mirror.stats().frames_refused, 0);
  }
}

TEST_P(Replication, UpdateBeforeCreation) {
  Writer writer(PublisherBus(), kTopic);
  writer.Commit();
  Mirror old_mirror = Subscribe(SubscriberBus());
  ASSERT_TRUE(Holds(old_mirror, ""));
  Events events(old_mirror);

  const EntityId id = writer.items().Put({.name = "new", .value = 1, .note = "kept"}, 3).value();
  writer.items().Edit(id).set_value(2).set_weight(0.5);
  writer.items().Edit(id).MoveToCell(4);
  Mirror new_mirror = Subscribe(SubscriberBus());
  writer.Commit();

  for (Mirror* mirror : {&old_mirror, &new_mirror}) {
    ASSERT_TRUE(Until([&] { return mirror->last_commit().number == 2; }));
    ASSERT_TRUE(Becomes(*mirror, MirrorState::kVerified));
    const auto item = mirror->Collection<world::Item>().Find(id);
    ASSERT_TRUE(item);
    EXPECT_EQ(item->name(), "new");
    EXPECT_EQ(item->value(), 2);
    EXPECT_EQ(item->weight(), 0.5);
    EXPECT_EQ(item->note(), "kept");
    EXPECT_EQ(item->InCell(), 4);
    EXPECT_EQ(mirror->stats().divergences, 0);
  }
  EXPECT_EQ(events.Take(), "added new=2");
}

TEST_P(Replication, RemoveAndAddInOnePatch) {
  Writer writer(PublisherBus(), kTopic);
  const EntityId old_id = writer.Put("old", 1, 64);
  writer.items().Edit(old_id).set_weight(9);
  writer.Commit();
  Mirror mirror = Subscribe(SubscriberBus());
  ASSERT_TRUE(Holds(mirror, writer.contents()));
  Events events(mirror);

  writer.Remove("old");
  const EntityId new_id = writer.Set("new", 2);
  ASSERT_EQ(new_id.slot, old_id.slot);

  ASSERT_TRUE(Holds(mirror, "new=2"));
  EXPECT_EQ(events.Take(), "added new=2, removed old=1");
  const auto& items = mirror.Collection<world::Item>();
  EXPECT_FALSE(items.Find(old_id));
  EXPECT_EQ(items.Find(new_id).value().weight(), 0);
  EXPECT_EQ(mirror.stats().divergences, 0);
}

TEST_P(Replication, TopicMistakenForAnotherThatItIsAPrefixOf) {
  const Bus publishing = PublisherBus();
  Writer one(publishing, "zone1");
  Writer ten(publishing, "zone10");
  one.Set("one", 1);
  Mirror mirror = Subscribe(SubscriberBus(), "zone1");
  ASSERT_TRUE(Holds(mirror, "one=1"));
  const uint64_t frames = mirror.stats().frames;
  for (int i = 0; i < 10; ++i) ten.Set("ten", i);
  one.Set("one", 2);
  ASSERT_TRUE(Holds(mirror, "one=2"));
  EXPECT_LT(mirror.stats().frames, frames + 10);
}

#ifdef MIRRORBUS_QUICKSTART_PUBLISHER
using Quickstart = BusTest;

TEST_F(Quickstart, SubscriberDoesNotShowThePublishersPlayer) {
  ChildProcess subscriber({MIRRORBUS_QUICKSTART_SUBSCRIBER, endpoint_});
  const ChildProcess publisher({MIRRORBUS_QUICKSTART_PUBLISHER, endpoint_});
  StartBroker();
  const std::string first = subscriber.ReadLine().value();
  const std::string second = subscriber.ReadLine().value();
  EXPECT_TRUE(second.starts_with("ada x=") && second.ends_with(" hp=100")) << second;
  EXPECT_NE(first, second);
}
#endif

// Whether the process leaves main at the end of its input, or on SIGTERM.
class HangOnExit : public BusTest, public testing::WithParamInterface<bool> {
 protected:
  void ExpectPromptExit(Peer& publisher) {
    publisher.Ask("set unheard 1");
    ASSERT_FALSE(IsListening(PortOf(endpoint_)));
    if (GetParam()) {
      publisher.Signal(SIGTERM);
    } else {
      publisher.CloseInput();
    }
    // A sanitised process looks for leaks as it ends.
    EXPECT_EQ(publisher.Wait(kSlowBuild ? seconds(1) + kSlack : seconds(1)), 0);
  }
};
INSTANTIATE_TEST_SUITE_P(Sigterm, HangOnExit, testing::Bool());

TEST_P(HangOnExit, WithNoBroker) {
  Peer publisher(BrokerClient("publish", endpoint_));
  ExpectPromptExit(publisher);
  EXPECT_NE(publisher.errors().find(kTopic), std::string::npos)
      << "the lost commit is not reported";
}

TEST_P(HangOnExit, WithNoSubscriber) {
  Peer publisher({"publish", "connect", endpoint_, kTopic, "1000"});
  ExpectPromptExit(publisher);
}

}  // namespace
}  // namespace mirrorbus::test
