// Links that fail, and mirrors that go wrong.
#include <sys/resource.h>

#include <algorithm>

#include "tests/process/fixture.h"
#include "tests/support/row_memory.h"

namespace mirrorbus::test {
namespace {

class Outage : public WiringTest {
 protected:
  // Whatever is sent in between is lost for good.
  void BeginOutage() { proxy_.Stall(); }
  void EndOutage() {
    proxy_.Cut();
    proxy_.Resume();
  }

  TcpProxy proxy_{endpoint_};
};
MB_TEST_IN_BOTH_WIRINGS(Outage);

TEST_P(Outage, HalfOpenLink) {
  StartBrokerIfWired();
  Writer writer(PublisherBus(), kTopic);
  writer.Set("a", 1);
  Mirror mirror = Subscribe(SubscriberBus(proxy_.endpoint()));
  ASSERT_TRUE(Holds(mirror, "a=1"));

  proxy_.Stall();
  writer.Set("a", 2);
  ASSERT_TRUE(Becomes(mirror, MirrorState::kStale, BusOptions().timeout + kSlack));
  EXPECT_EQ(ContentsOf(mirror), "a=1");

  proxy_.ResumeNewConnections();
  EXPECT_TRUE(Holds(mirror, "a=2"));
  EXPECT_GT(proxy_.connections(), 1);
}

TEST_P(Outage, DropsAcrossAReconnectionNotCounted) {
  StartBrokerIfWired();
  Writer writer(PublisherBus(), kTopic);
  writer.Set("a", 1);
  Mirror mirror = Subscribe(SubscriberBus(proxy_.endpoint()));
  ASSERT_TRUE(Holds(mirror, "a=1"));

  BeginOutage();
  proxy_.Cut();
  ASSERT_TRUE(Becomes(mirror, MirrorState::kStale));
  for (int value = 2; value <= 4; ++value) writer.Set("a", value);
  EndOutage();

  ASSERT_TRUE(Holds(mirror, "a=4"));
  // A broker sends nothing to a subscriber that is away.
  EXPECT_EQ(mirror.stats().frames_lost, Direct() ? 3 : 0);
}

TEST_P(Outage, NoEventsForMissedChanges) {
  StartBrokerIfWired();
  Writer writer(PublisherBus(), kTopic);
  for (int i = 0; i < 100; ++i) writer.Put("alone" + std::to_string(i), i);
  writer.Put("changed", 1);
  writer.Set("deleted", 2);
  Mirror mirror = Subscribe(SubscriberBus(proxy_.endpoint()));
  ASSERT_TRUE(Holds(mirror, writer.contents()));
  Events events(mirror);

  BeginOutage();
  writer.Set("new", 3);
  writer.Set("changed", 4);
  writer.Remove("deleted");
  writer.Commit();
  proxy_.Cut();
  ASSERT_TRUE(Becomes(mirror, MirrorState::kStale));
  EndOutage();

  ASSERT_TRUE(Holds(mirror, writer.contents()));
  EXPECT_EQ(events.Take(), "added new=3, removed deleted=2, updated changed=1>4");
  EXPECT_EQ(mirror.stats().baselines, 1);
}

constexpr size_t kShortHistory = 4096;

void PutFourKeys(Writer& writer) {
  for (const char* name : {"a", "b", "c", "d"}) writer.Set(name, 1);
}

// Follows the deletions with many more departures than a short history can hold.
void DeleteTwoKeys(Writer& writer, const std::function<void()>& after_commit) {
  writer.Remove("b");
  writer.Remove("c");
  for (int round = 0; round < 20; ++round) {
    for (int i = 0; i < 100; ++i) writer.Put("passing" + std::to_string(i), round);
    writer.Commit();
    after_commit();
    for (int i = 0; i < 100; ++i) writer.Remove("passing" + std::to_string(i));
    writer.Commit();
    after_commit();
  }
}

TEST_P(Outage, MissedDeleteAtAMirror) {
  StartBrokerIfWired({.history_bytes = kShortHistory});
  Writer writer(PublisherBus(), kTopic, {.history_bytes = kShortHistory});
  PutFourKeys(writer);
  Mirror mirror = Subscribe(SubscriberBus(proxy_.endpoint()));
  ASSERT_TRUE(Holds(mirror, writer.contents()));
  Events events(mirror);

  BeginOutage();
  DeleteTwoKeys(writer, [&] { Check(writer->WaitAcked(kPatience)); });
  proxy_.Cut();
  ASSERT_TRUE(Becomes(mirror, MirrorState::kStale));
  EndOutage();

  ASSERT_TRUE(Holds(mirror, "a=1 d=1"));
  EXPECT_EQ(events.Take(), "removed b=1, removed c=1");
  EXPECT_GT(mirror.stats().range_repairs + mirror.stats().baselines, 1) << "a delta sufficed";
}

TEST_P(Outage, FlippedBitInAnEntityThatNoFrameTouches) {
  StartBrokerIfWired();
  Writer writer(PublisherBus(), kTopic);
  for (int i = 0; i < 2000; ++i) writer.Put("item" + std::to_string(i), 0);
  const EntityId victim = writer.Set("victim", 2);
  Mirror mirror = Subscribe(SubscriberBus());
  ASSERT_TRUE(Holds(mirror, writer.contents()));
  Events events(mirror);
  std::vector<RepairReport> reports;
  mirror.OnRepair([&](const RepairReport& report) { reports.push_back(report); });

  *MemoryOf(mirror.Collection<world::Item>().Find(victim).value(),
            static_cast<size_t>(world::mb::ItemField::value)) ^= 1;
  ASSERT_TRUE(Until([&] { return !reports.empty(); }));

  EXPECT_TRUE(Holds(mirror, writer.contents()));
  EXPECT_EQ(events.Take(), "updated victim=3>2");
  EXPECT_EQ(reports[0].method, RepairMethod::kRanges);
  ASSERT_EQ(reports[0].different.size(), 1);
  EXPECT_EQ(reports[0].different[0].id, victim);
  EXPECT_EQ(mirror.stats().divergences, 1);
}

TEST_P(Outage, StormWhen200SubscribersReconnectAtOnce) {
  constexpr size_t kSubscribers = 200;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  StartBrokerIfWired();
  Writer writer(PublisherBus(), kTopic);
  for (int i = 0; i < 50; ++i) writer.Put("item" + std::to_string(i), i, 2000);
  writer.Commit();
  std::vector<Mirror> mirrors;
  mirrors.reserve(kSubscribers);
  while (mirrors.size() < kSubscribers)
    mirrors.push_back(Subscribe(SubscriberBus(proxy_.endpoint())));
  for (Mirror& mirror : mirrors) ASSERT_TRUE(Holds(mirror, writer.contents()));
  const uint64_t connections = proxy_.connections();
  const uint64_t join_bytes = proxy_.bytes_to_clients();

  BeginOutage();
  writer.Set("missed", 1);
  Check(writer->WaitAcked(kPatience));
  EndOutage();

  for (Mirror& mirror : mirrors) {
    ASSERT_TRUE(Holds(mirror, writer.contents()));
    EXPECT_EQ(mirror.stats().baselines, 1);
  }
  EXPECT_GE(proxy_.connections(), connections + kSubscribers);
  EXPECT_LE(proxy_.connections(), connections + 3 * kSubscribers);
  EXPECT_LT(proxy_.bytes_to_clients() - join_bytes, join_bytes / 10);
}

using BrokerOutage = BusTest;

TEST_F(BrokerOutage, MissedDelete) {
  StartBroker();
  TcpProxy proxy(endpoint_);
  Writer writer(Polled(Bus::ViaBroker(proxy.endpoint())), kTopic, {.history_bytes = kShortHistory});
  PutFourKeys(writer);
  Mirror mirror = Subscribe(ViaBroker());
  ASSERT_TRUE(Holds(mirror, writer.contents()));
  Events events(mirror);

  proxy.Stall();
  DeleteTwoKeys(writer, [] {});
  ASSERT_GE(writer->unacked_commits(), 40);
  proxy.Cut();
  proxy.Resume();

  ASSERT_TRUE(Holds(mirror, "a=1 d=1"));
  EXPECT_EQ(events.Take(), "removed b=1, removed c=1");
  Mirror joiner = Subscribe(ViaBroker());
  EXPECT_TRUE(Holds(joiner, "a=1 d=1"));
}

TEST_F(BrokerOutage, StuckOnTheSilentOneOfSeveralEndpoints) {
  StartBroker();
  TcpProxy first(endpoint_);
  Writer writer(ViaBroker(), kTopic);
  writer.Set("a", 1);
  Mirror mirror = Subscribe(
      Polled(Bus::ViaBroker(first.endpoint() + "," + endpoint_, {.timeout = seconds(1)})));
  ASSERT_TRUE(Holds(mirror, "a=1"));
  ASSERT_GT(first.bytes_to_clients(), 0);

  first.Stall();
  writer.Set("a", 2);
  EXPECT_TRUE(Holds(mirror, "a=2"));
}

}  // namespace
}  // namespace mirrorbus::test
