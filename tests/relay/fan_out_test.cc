// What relays hold and send, and what their subscribers see when something fails.
#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/relay/fixture.h"

namespace mirrorbus::test {
namespace {

TEST_F(RelayTest, TwoHundredSubscribersCostTheRootTwoStreamsAndOutliveARelay) {
  constexpr size_t kSubscribers = 200;
  StartBroker();
  const std::string first = FreeEndpoint();
  const std::string second = FreeEndpoint();
  Peer doomed({"broker", first, endpoint_});
  Peer survivor({"broker", second, endpoint_});
  Writer writer(ViaBroker(), kTopic);
  for (int i = 0; i < 20; ++i) writer.Churn();
  writer.Commit();
  std::vector<Mirror> mirrors;
  mirrors.reserve(kSubscribers);
  for (size_t i = 0; i < kSubscribers; ++i) {
    // No timeout passes on a slow machine, so only the closed connection can move a client.
    mirrors.push_back(Subscribe(
        Via(i % 2 == 0 ? absl::StrCat(first, ",", second) : absl::StrCat(second, ",", first),
            {.timeout = 2 * kPatience})));
  }
  const auto all_caught_up = [&] {
    return Until([&] {
      return std::ranges::all_of(mirrors, [&](const Mirror& mirror) {
        return mirror.state() == MirrorState::kVerified &&
               mirror.last_commit().number == writer->last_commit().number &&
               mirror.last_commit().digest == writer->last_commit().digest;
      });
    });
  };
  const auto commit_in_step = [&](int commits) {
    for (int i = 0; i < commits; ++i) {
      writer.Churn();
      writer.Commit();
      ASSERT_TRUE(all_caught_up());
    }
  };
  ASSERT_TRUE(all_caught_up());
  commit_in_step(10);

  const fb::TopicReportT root = ReportAt(endpoint_);
  EXPECT_EQ(root.subscriber_count, kSubscribers);
  ASSERT_EQ(root.subscribers.size(), 2U);
  for (const auto& stream : root.subscribers) {
    EXPECT_EQ(stream->riders, kSubscribers / 2);
    EXPECT_GE(stream->delivery->frames, 11U);
    // Frames may be repeated on a slow machine, but not once for each subscriber.
    EXPECT_LT(stream->delivery->frames, kSubscribers / 2);
  }
  EXPECT_GE(ReportAt(first).delivery->frames, 11 * kSubscribers / 2);

  // Its clients miss these, while the survivor's own clients ack them.
  doomed.Pause();
  for (int i = 0; i < 5; ++i) {
    writer.Set("missed", i);
    for (size_t each = 1; each < kSubscribers; each += 2)
      ASSERT_TRUE(Holds(mirrors[each], writer.contents()));
  }
  doomed.Kill();
  ASSERT_TRUE(all_caught_up());
  commit_in_step(3);
  for (Mirror& mirror : mirrors) {
    EXPECT_EQ(ContentsOf(mirror), writer.contents());
    EXPECT_EQ(mirror.stats().baselines, 1U);
    EXPECT_EQ(mirror.stats().divergences, 0U);
    // The survivor keeps at least 5 s of history, which a slow build may outlast.
    EXPECT_TRUE(mirror.stats().range_repairs == 0 || kSlowBuild);
  }
  ASSERT_TRUE(Until([&] { return ReportAt(endpoint_).subscribers.size() == 1; }));
  EXPECT_EQ(ReportAt(endpoint_).subscribers[0]->riders, kSubscribers);
}

TEST_F(RelayTest, AClientOfASilentRelayGoesOnByADeltaFromAnother) {
  StartBroker();
  TcpProxy proxy(StartRelay(endpoint_));
  const std::string other = StartRelay(endpoint_);
  Writer writer(ViaBroker(), kTopic);
  writer.Set("a", 1);
  Mirror mover =
      Subscribe(Via(absl::StrCat(proxy.endpoint(), ",", other), {.timeout = seconds(1)}));
  Mirror resident = Subscribe(Via(other));
  ASSERT_TRUE(Holds(mover, "a=1"));
  ASSERT_TRUE(Holds(resident, "a=1"));
  proxy.Stall();
  for (int i = 2; i <= 5; ++i) {
    writer.Set("a", i);
    ASSERT_TRUE(Holds(resident, writer.contents()));
  }
  ASSERT_TRUE(Holds(mover, "a=5"));
  EXPECT_EQ(mover.stats().baselines, 1U);
  EXPECT_EQ(mover.stats().range_repairs, 0U);
}

TEST_F(RelayTest, ARelayHoldsNoTopicOrCellThatNobodyViews) {
  const std::string relay = StartChain({.unload_after = milliseconds(50)});
  const std::string middle = relays_.front().endpoints().front();
  Writer writer(ViaBroker(), kTopic);
  for (Cell cell = 1; cell <= 4; ++cell) PutIn(writer, cell, absl::StrCat("in", cell), 1);
  writer.Commit();
  ASSERT_TRUE(writer->WaitAcked(kPatience).ok());
  EXPECT_EQ(ReportAt(endpoint_).subscribers.size(), 0U);
  const auto relays_hold = [&](uint64_t entities) {
    return Until([&] {
      return ReportAt(relay).entities == entities && ReportAt(middle).entities == entities;
    });
  };
  {
    Mirror one = Subscribe(Via(relay), kTopic, {.view = {{1}}});
    Mirror two = Subscribe(Via(relay), kTopic, {.view = {{1, 2}}});
    ASSERT_TRUE(two.WaitVerified(kPatience).ok());
    EXPECT_EQ(ContentsOf(two), "in1=1 in2=1");
    EXPECT_TRUE(relays_hold(2));
    ASSERT_TRUE(two.SetView({3, 4}).ok());
    EXPECT_TRUE(Holds(two, "in3=1 in4=1"));
    EXPECT_TRUE(relays_hold(3));
    {
      Mirror whole = Subscribe(Via(relay));
      EXPECT_TRUE(Holds(whole, "in1=1 in2=1 in3=1 in4=1"));
      EXPECT_EQ(whole.last_commit().digest, writer->last_commit().digest);
      EXPECT_EQ(ReportAt(endpoint_).subscribers.size(), 1U);
    }
    EXPECT_TRUE(relays_hold(3));
    PutIn(writer, 1, "in1", 2);
    writer.Commit();
    EXPECT_TRUE(Holds(one, "in1=2"));
    EXPECT_EQ(one.last_commit().number, writer->last_commit().number);
    EXPECT_EQ(one.stats().divergences + two.stats().divergences, 0U);
  }
  EXPECT_TRUE(Until([&] { return ReportAt(endpoint_).subscribers.empty(); }));
}

TEST_F(RelayTest, ARelaysMemoryFollowsTheEntitiesThatItsSubscribersView) {
  constexpr Cell kCells = 50;
  StartBroker();
  const std::string relay = StartRelay(endpoint_);
  Writer writer(ViaBroker(), kTopic);
  for (Cell i = 0; i < 100 * kCells; ++i) PutIn(writer, 1 + i % kCells, absl::StrCat(i), 1);
  writer.Commit();
  Mirror mirror = Subscribe(Via(relay), kTopic, {.view = {{1}}});
  const auto relay_holds_under = [&](uint64_t entities, uint64_t bytes) {
    return Until([&] {
      const fb::TopicReportT report = ReportAt(relay);
      return report.entities == entities && report.state_bytes < bytes;
    });
  };
  ASSERT_TRUE(Until([&] { return mirror.Collection<world::Item>().size() == 100; }));
  const uint64_t small = ReportAt(endpoint_).state_bytes / 10;
  EXPECT_TRUE(relay_holds_under(100, small));

  std::vector<Cell> all(kCells);
  std::iota(all.begin(), all.end(), 1);
  Check(mirror.SetView(all));
  ASSERT_TRUE(Until([&] { return mirror.Collection<world::Item>().size() == 100 * kCells; }));
  Check(mirror.SetView({kCells}));
  EXPECT_TRUE(relay_holds_under(100, small));
  PutIn(writer, kCells, "0", 2);
  writer.Commit();
  EXPECT_TRUE(Until([&] { return mirror.Collection<world::Item>().size() == 101; }));
  EXPECT_EQ(mirror.stats().divergences, 0U);
}

TEST_F(RelayTest, AnEntityThatLeavesARelaysCellsIsNotReportedDestroyed) {
  StartBroker();
  const std::string relay = StartRelay(endpoint_);
  Writer writer(ViaBroker(), kTopic);
  PutIn(writer, 1, "mover", 1);
  PutIn(writer, 1, "victim", 1);
  writer.Commit();
  // At this rate it gets both commits in one frame, made from merged stamps.
  Mirror slow = Subscribe(Via(relay), kTopic, {.max_rate = 1, .view = {{1}}});
  ASSERT_TRUE(Holds(slow, "mover=1 victim=1"));
  Mirror prompt = Subscribe(Via(relay), kTopic, {.view = {{1}}});
  std::map<std::string, bool> left_view;
  slow.Collection<world::Item>().OnChange([&](const Change<world::Item>& change) {
    left_view[std::string(change.entity().name())] = change.left_view();
  });
  PutIn(writer, 2, "mover", 1);
  writer.Commit();
  ASSERT_TRUE(Holds(prompt, "victim=1"));
  writer.items().Remove("victim");
  writer.Commit();
  ASSERT_TRUE(Holds(slow, ""));
  EXPECT_EQ(left_view, (std::map<std::string, bool>{{"mover", true}, {"victim", false}}));
}

TEST_F(RelayTest, ViewsWithMoreCellsThanAFrameCanListAreStillServed) {
  StartBroker();
  const std::string relay = StartRelay(endpoint_);
  Writer writer(ViaBroker(), kTopic);
  std::vector<Mirror> mirrors;
  for (Cell first : {Cell{1}, Cell{1} + kMaxViewCells}) {
    PutIn(writer, first, absl::StrCat("in", first), 1);
    writer.Commit();
    std::vector<Cell> cells(kMaxViewCells);
    for (Cell& cell : cells) cell = first++;
    mirrors.push_back(Subscribe(Via(relay), kTopic, {.view = cells}));
    ASSERT_TRUE(Holds(mirrors.back(), absl::StrCat("in", cells[0], "=1")));
  }
  EXPECT_TRUE(Holds(mirrors.front(), "in1=1"));
}

TEST_F(RelayTest, MirrorsKeepTheirDataAndSayStaleWhileTheUpstreamIsAway) {
  StartBroker();
  TcpProxy proxy(endpoint_);
  const std::string relay = StartRelay(proxy.endpoint());
  Writer writer(ViaBroker(), kTopic);
  writer.Set("a", 1);
  Mirror mirror = Subscribe(Via(relay));
  ASSERT_TRUE(Holds(mirror, "a=1"));
  EXPECT_TRUE(Until([&] { return relays_.back().status().ok(); }));
  proxy.Stall();
  writer.Set("a", 2);
  ASSERT_TRUE(Becomes(mirror, MirrorState::kStale));
  EXPECT_EQ(ContentsOf(mirror), "a=1");
  ASSERT_TRUE(Until([&] { return !relays_.back().status().ok(); }));
  EXPECT_TRUE(Mentions(relays_.back().status(), proxy.endpoint()));
  proxy.Resume();
  EXPECT_TRUE(Holds(mirror, "a=2"));
  EXPECT_EQ(mirror.stats().baselines, 1U);
}

TEST_F(RelayTest, AClientLeavesARelayThatHasNoUpstream) {
  StartBroker();
  Writer writer(ViaBroker(), kTopic);
  writer.Set("a", 1);
  Mirror mirror = Subscribe(Via(absl::StrCat(StartRelay(FreeEndpoint()), ",", endpoint_)));
  EXPECT_TRUE(Holds(mirror, "a=1"));
}

TEST_F(RelayTest, AClientFailsOnlyWhenAllItsEndpointsAreFull) {
  StartBroker();
  const BrokerOptions small{.limits = {.connections = 1}};
  const std::string both =
      absl::StrCat(StartRelay(endpoint_, small), ",", StartRelay(endpoint_, small));
  EXPECT_TRUE(Becomes(Subscribe(Via(both)), MirrorState::kAbsent));
  EXPECT_TRUE(Becomes(Subscribe(Via(both)), MirrorState::kAbsent));
  const Mirror third = Subscribe(Via(both));
  ASSERT_TRUE(Becomes(third, MirrorState::kFailed));
  EXPECT_TRUE(Mentions(third.status(), "limits.connections"));
}

TEST_F(RelayTest, ADirectPublisherGetsViewsFromItsRelay) {
  Writer writer(Polled(Bus::Bind(endpoint_)), kTopic);
  PutIn(writer, 1, "a", 1);
  PutIn(writer, 2, "b", 1);
  writer.Commit();
  const std::string relay = StartRelay(StartRelay(endpoint_));
  Directory directory = Via(relay).Watch().value();
  Mirror whole = Subscribe(Via(relay));
  Mirror part = Subscribe(Via(relay), kTopic, {.view = {{2}}});
  EXPECT_TRUE(Holds(whole, "a=1 b=1"));
  PutIn(writer, 2, "b", 2);
  writer.Commit();
  EXPECT_TRUE(Holds(part, "b=2"));
  EXPECT_TRUE(Holds(whole, "a=1 b=2"));
  EXPECT_EQ(whole.last_commit().digest, writer->last_commit().digest);
  EXPECT_TRUE(Becomes(Subscribe(Via(relay), "other"), MirrorState::kAbsent));
  ASSERT_TRUE(Until([&] { return directory.topics().size() == 1; }));
  EXPECT_EQ(directory.topics()[0].name, kTopic);

  Writer intruder(Via(relay), "other");
  ASSERT_TRUE(Becomes(intruder, PublisherState::kFailed));
  EXPECT_TRUE(Mentions(intruder->status(), "direct publisher"));
}

TEST_F(RelayTest, ALoopOfRelaysIsRefused) {
  EXPECT_TRUE(
      Mentions(Broker::Start({.listen = {endpoint_}, .upstream = endpoint_}).status(), "loop"));
  StartBroker({.upstream = StartRelay(StartRelay(endpoint_))});
  Mirror mirror = Subscribe(ViaBroker());
  ASSERT_TRUE(Becomes(mirror, MirrorState::kFailed));
  EXPECT_TRUE(Mentions(mirror.status(), "loop"));
  Writer writer(ViaBroker(), kTopic);
  ASSERT_TRUE(Becomes(writer, PublisherState::kFailed));
  EXPECT_TRUE(Mentions(writer->status(), "loop"));
  EXPECT_TRUE(Mentions(ViaBroker().Watch()->WaitListed(kPatience), "loop"));
  EXPECT_TRUE(Until([&] { return static_cast<bool>(Mentions(broker_->status(), "loop")); }));
}

TEST_F(RelayTest, OptionsThatCannotWorkAreRefusedAtTheStart) {
  const auto start = [this](BrokerOptions options) {
    options.listen = {endpoint_};
    return Broker::Start(options).status();
  };
  EXPECT_TRUE(Mentions(start({.upstream = "nonsense"}), "nonsense"));
  EXPECT_TRUE(Mentions(start({.data = "folder", .upstream = FreeEndpoint()}), "stores nothing"));
  EXPECT_TRUE(Mentions(start({.upstream = FreeEndpoint(), .upstream_key = "key"}), "secret key"));
}

}  // namespace
}  // namespace mirrorbus::test
