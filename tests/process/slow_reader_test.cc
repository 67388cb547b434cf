// Subscribers and brokers that cannot keep up, and states too large for one message.
#include <thread>

#include "tests/process/fixture.h"

namespace mirrorbus::test {
namespace {

class SlowReader : public WiringTest {};
MB_TEST_IN_BOTH_WIRINGS(SlowReader);

TEST_P(SlowReader, SilentDrops) {
  constexpr int kHighWaterMark = 10;
  std::optional<Peer> broker;
  if (!Direct()) broker.emplace(std::vector<std::string>{"broker", endpoint_});
  Peer publisher(PublisherPeer(kHighWaterMark));
  Peer healthy(SubscriberPeer(kHighWaterMark));
  Peer paused(SubscriberPeer(kHighWaterMark));
  publisher.Ask("flood 1 100 1000");
  ASSERT_TRUE(Holds(healthy, publisher.Ask("contents")));
  ASSERT_TRUE(Holds(paused, publisher.Ask("contents")));
  Peer& sender = Direct() ? publisher : *broker;
  const size_t resident = sender.ResidentBytes();

  paused.Pause();
  publisher.Ask("flood 1000 100 1000");  // 100,000 updates, 100 MB.
  const std::string contents = publisher.Ask("contents");
  EXPECT_TRUE(Holds(healthy, contents));
  EXPECT_LT(sender.ResidentBytes(), resident + (size_t{40} << 20));

  paused.Resume();
  EXPECT_TRUE(Holds(paused, contents));
  EXPECT_LT(paused.Number("frames"), 500) << "it was meant to miss most frames";
  EXPECT_EQ(paused.Number("divergences"), 0);
  // A broker conflates, which is not loss.
  if (Direct()) {
    EXPECT_GT(paused.Number("frames_lost"), 0);
  }
}

TEST_P(SlowReader, DroppedDuringTheFirstSync) {
  constexpr uint64_t kBaselineBytes = 10'000'000;
  const BusOptions options = {.timeout = seconds(2)};
  StartBrokerIfWired({.client_timeout = options.timeout});
  const Bus publishing = PublisherBus(options);
  Writer writer(publishing, kTopic);
  for (int i = 0; i < 1000; ++i) writer.Put("big" + std::to_string(i), i, kBaselineBytes / 1000);
  writer.Commit();
  Writer quiet(publishing, "quiet");
  ASSERT_TRUE(Until([&] { return writer->unacked_commits() == 0; }));

  TcpProxy proxy(endpoint_);
  proxy.Throttle(1'000'000);
  const Bus subscribing = SubscriberBus(proxy.endpoint(), options);
  Mirror mirror = Subscribe(subscribing);
  Mirror quiet_mirror = Subscribe(subscribing, "quiet");
  const auto write_until = [&](const std::function<bool()>& done) {
    const auto write = [&] {
      writer.Churn();
      writer.Commit();
      PollFor(milliseconds(20));
    };
    return RunUntil(done, write, 2 * kPatience);
  };

  ASSERT_TRUE(write_until([&] { return proxy.bytes_to_clients() > kBaselineBytes / 10; }));
  quiet.Set("heard", 1);
  ASSERT_TRUE(write_until([&] { return ContentsOf(quiet_mirror) == "heard=1"; }));
  EXPECT_NE(mirror.state(), MirrorState::kVerified) << "the baseline starved the quiet topic";

  ASSERT_TRUE(write_until([&] { return mirror.state() == MirrorState::kVerified; }));
  EXPECT_TRUE(Holds(mirror, writer.contents()));
  EXPECT_EQ(proxy.connections(), 1);
  EXPECT_EQ(mirror.stats().baselines, 1);
  EXPECT_GT(proxy.bytes_to_clients(), kBaselineBytes / 2);
  EXPECT_LT(proxy.bytes_to_clients(), kBaselineBytes * 3 / 2);
}

TEST_P(SlowReader, VerifierLimit) {
  // FlatBuffers' default limit is 1,000,000 tables. An unoptimised build would take minutes to pass
  // it.
  constexpr uint32_t kParticles = kSlowBuild ? 60'000 : 1'200'000;
  StartBrokerIfWired();
  Publisher publisher = PublisherBus().Publish<world::Particle>(kTopic).value();
  auto& particles = publisher.Collection<world::Particle>();
  std::vector<uint32_t> charges(kParticles);
  for (uint32_t i = 0; i < kParticles; ++i) {
    charges[i] = ~i;
    Check(particles.Put({.serial = i, .charge = charges[i]}).status());
  }
  Check(publisher.Commit());
  ASSERT_TRUE(Until([&] { return publisher.unacked_commits() == 0; }));

  Mirror mirror = SubscriberBus().Subscribe<world::Particle>(kTopic).value();
  std::minstd_rand random;
  ASSERT_TRUE(Until([&] {
    const uint32_t serial = random() % kParticles;
    particles.Edit(serial).set_charge(charges[serial] = random());
    Check(publisher.Commit());
    return mirror.state() == MirrorState::kVerified;
  }));
  EXPECT_GT(mirror.last_commit().number, 2) << "commits were meant to go on during the join";

  ASSERT_TRUE(Until([&] { return mirror.last_commit().number == publisher.last_commit().number; }));
  EXPECT_EQ(mirror.state(), MirrorState::kVerified);
  EXPECT_EQ(mirror.stats().baselines, 1);
  std::vector<uint32_t> mirrored(kParticles);
  const auto& seen = mirror.Collection<world::Particle>();
  for (const auto particle : seen) mirrored.at(particle.serial()) = particle.charge();
  EXPECT_EQ(seen.size(), kParticles);
  EXPECT_TRUE(mirrored == charges);
}

TEST_P(SlowReader, ApplicationThatDidNotPollForLongerThanEveryTimeout) {
  const BusOptions options = {.timeout = milliseconds(400)};
  StartBrokerIfWired({.client_timeout = options.timeout});
  TcpProxy proxy(endpoint_);
  Writer writer(PublisherBus(options), kTopic);
  writer.Set("a", 1);
  Mirror mirror = Subscribe(SubscriberBus(proxy.endpoint(), options));
  ASSERT_TRUE(Holds(mirror, "a=1"));
  Events events(mirror);

  const Bus subscribing = buses_.back();
  buses_.pop_back();
  writer.Set("a", 2);
  PollFor(3 * options.timeout);
  writer.Set("b", 3);
  Polled(subscribing);
  EXPECT_TRUE(Holds(mirror, "a=2 b=3"));
  EXPECT_EQ(events.Take(), "added b=3, updated a=1>2");

  const Bus publishing = buses_.front();
  buses_.pop_front();
  ASSERT_TRUE(Until([&] { return !mirror.has_publisher(); }));
  PollFor(2 * options.timeout);
  writer.Set("b", 4);
  Polled(publishing);
  EXPECT_TRUE(Holds(mirror, "a=2 b=4"));
  EXPECT_EQ(events.Take(), "updated b=3>4");
  EXPECT_TRUE(Until([&] { return mirror.has_publisher(); }));
}

using Conflation = BusTest;

TEST_F(Conflation, WithTopics) {
  StartBroker();
  Peer busy(BrokerClient("publish", endpoint_));
  busy.Ask("set a 1");
  Bus reader = Bus::ViaBroker(endpoint_).value();
  Mirror a = Subscribe(reader);
  Mirror b = Subscribe(reader, "once");
  Check(a.WaitVerified(kPatience));
  Writer once(ViaBroker(), "once");
  ASSERT_TRUE(Becomes(once, PublisherState::kLive));
  busy.Ask("churn 1");

  // What one poll acks is replaced by a delta to that moment, which the next poll reads. So a
  // reader is about one poll behind, and two is the limit, however long this goes on.
  std::vector<uint64_t> published;
  for (size_t poll = 0; poll < 6; ++poll) {
    PollFor(seconds(1));
    if (poll == 0) once.Set("b", 1);
    published.push_back(busy.Number("commit"));
    reader.Poll();
    if (poll >= 2) {
      EXPECT_GE(a.last_commit().number, published[poll - 2]) << "at poll " << poll;
    }
  }
  EXPECT_EQ(a.state(), MirrorState::kVerified);
  EXPECT_EQ(ContentsOf(b), "b=1");
  EXPECT_LT(a.stats().frames, a.last_commit().number) << "nothing was conflated";
  EXPECT_EQ(a.stats().frames_lost, 0);
}

TEST_F(Conflation, MaximumRateExceededOrLastChangeWithheld) {
  constexpr double kRate = 10;
  StartBroker();
  Peer publisher(BrokerClient("publish", endpoint_));
  publisher.Ask("churn 1");
  const Bus bus = ViaBroker();
  const Clock::time_point start = Clock::now();
  Mirror limited = Subscribe(bus, kTopic, {.max_rate = kRate});
  Mirror unlimited = Subscribe(ViaBroker());
  ASSERT_TRUE(Until([&] { return limited.stats().frames >= 10; }));
  publisher.Ask("churn 0");
  EXPECT_TRUE(Holds(limited, publisher.Ask("contents")));

  const double allowed = kRate * std::chrono::duration<double>(Clock::now() - start).count();
  EXPECT_LE(limited.stats().frames, allowed + 3);  // The join takes a few.
  EXPECT_GT(unlimited.stats().frames, 2 * limited.stats().frames);
  EXPECT_EQ(limited.stats().frames_lost, 0);
}

TEST_F(Conflation, PublisherBlockedByAStalledBroker) {
  StartBroker();
  TcpProxy proxy(endpoint_);
  Writer writer(Polled(Bus::ViaBroker(proxy.endpoint())), kTopic);
  writer.Set("a", 0);
  Mirror mirror = Subscribe(ViaBroker());
  ASSERT_TRUE(Holds(mirror, "a=0"));
  ASSERT_TRUE(Until([&] { return writer->unacked_commits() == 0; }));

  proxy.Stall();
  for (int i = 1; i <= 2000; ++i) {
    writer.Put("a", i, 10'000);
    writer.Commit();
  }
  EXPECT_EQ(writer->unacked_commits(), 2000);
  proxy.Resume();
  EXPECT_TRUE(Holds(mirror, writer.contents()));
  EXPECT_TRUE(Until([&] { return writer->unacked_commits() == 0; }));
  EXPECT_LT(proxy.bytes_to_server(), 2000 * 10'000 / 2) << "it queued instead of conflating";
}

}  // namespace
}  // namespace mirrorbus::test
