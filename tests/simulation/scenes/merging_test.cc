// A client within the limits stays so, whatever its library merges, batches or sends again.
#include <string>
#include <vector>

#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// The parameter is the broker that clients use: the home, or a relay of it.
class Merging : public Scene, public testing::WithParamInterface<const char*> {
 protected:
  Program& StartWith(const Limits& limits) {
    net_.disk.emplace();
    net_.StartBroker({.limits = limits});
    net_.StartBroker({.upstream = "0", .limits = limits}, 1);
    return Start(GetParam());
  }
  void Put(Publisher& publisher, int key, size_t bytes) {
    std::vector<uint8_t> noise(bytes);
    for (uint8_t& byte : noise) byte = static_cast<uint8_t>(dice_.Bits());
    ASSERT_TRUE(publisher.Collection<::sim::Unit>()
                    .Put({.name = std::to_string(key), .voxels = std::move(noise)})
                    .ok());
    publisher.Commit().IgnoreError();
  }
  absl::Status Acked(const Publisher& publisher) {
    EXPECT_TRUE(
        RunUntil([&] { return publisher.unacked_commits() == 0 || !publisher.status().ok(); }));
    return publisher.status();
  }
  absl::Status Settled(const Mirror& mirror) {
    EXPECT_TRUE(RunUntil([&] { return mirror.pending_mutations() == 0; }));
    return mirror.state() == MirrorState::kFailed ? mirror.status() : absl::OkStatus();
  }
  // Long enough for the client to give up its session, which its broker does not see.
  void CutOff(Program& program) {
    program.port.mute_until = program.port.deaf_until = net_.now() + seconds(5);
    RunFor(seconds(4));
  }
};

TEST_P(Merging, MessageBytesBindsEachCommit) {
  Program& program = StartWith({.message_bytes = 8192});
  Publisher publisher = program.bus.Publish<::sim::Unit>("t").value();
  for (int key = 0; key < 40; ++key) Put(publisher, key, 4000);
  ASSERT_EQ(Acked(publisher), absl::OkStatus());
  CutOff(program);
  for (int key = 0; key < 40; ++key) Put(publisher, key, 4000);
  ASSERT_EQ(Acked(publisher), absl::OkStatus());
  Put(publisher, 0, 9000);
  EXPECT_NE(Acked(publisher).message().find("limits.message_bytes"), std::string::npos);
}

TEST_P(Merging, TopicBytesDoesNotCountTwiceWhatMergedCommitsRewrite) {
  Program& program = StartWith({.topic_bytes = 300'000});
  Publisher publisher = program.bus.Publish<::sim::Unit>("t").value();
  for (int key = 0; key < 20; ++key) Put(publisher, key, 10'000);
  ASSERT_EQ(Acked(publisher), absl::OkStatus());
  CutOff(program);
  for (int key = 0; key < 20; ++key) Put(publisher, key, 10'000);
  ASSERT_EQ(Acked(publisher), absl::OkStatus());
  CutOff(program);
  for (int key = 0; key < 40; ++key) Put(publisher, key, 10'000);
  EXPECT_NE(Acked(publisher).message().find("limits.topic_bytes"), std::string::npos);
}

TEST_P(Merging, ABacklogOfWritesGoesWithinTheLimits) {
  Program& program = StartWith({.message_bytes = 16'384, .pending_writes = 8});
  Mirror mirror = program.bus.Subscribe<>("t", {.maps = true}).value();
  const SharedMap map = mirror.Map("m").value();
  ASSERT_TRUE(map.Increment("n").ok());
  ASSERT_EQ(Settled(mirror), absl::OkStatus());
  CutOff(program);
  for (int i = 1; i < 50; ++i) {
    ASSERT_TRUE(map.Increment("n").ok());
    ASSERT_TRUE(map.Put("text", std::string(8000, 'x')).ok());
  }
  EXPECT_EQ(Settled(mirror), absl::OkStatus());
  EXPECT_EQ(map.Get("n"), MapValue(int64_t{50}));
}

TEST_P(Merging, ALargeWriteCountsOnce) {
  Program& program = StartWith({.pending_writes = 2, .requests_per_second = 5});
  Mirror mirror = program.bus.Subscribe<>("t", {.maps = true}).value();
  for (const char* key : {"a", "b"})
    ASSERT_TRUE(mirror.Map("m")->Put(key, std::string(600'000, 'x')).ok());
  EXPECT_EQ(Settled(mirror), absl::OkStatus());
  EXPECT_TRUE(mirror.Map("m")->Get("b").has_value());
}

TEST_P(Merging, ALargeWriteThatResumesCountsOnce) {
  Program& program = StartWith({.pending_writes = 2});
  Mirror mirror = program.bus.Subscribe<>("t", {.maps = true}).value();
  ASSERT_TRUE(mirror.Map("m")->Increment("n").ok());
  ASSERT_EQ(Settled(mirror), absl::OkStatus());
  Path narrow{.rate = 100'000};
  program.port.path = &narrow;
  ASSERT_TRUE(mirror.Map("m")->Put("a", std::string(300'000, 'x')).ok());
  ASSERT_TRUE(RunUntil([&] { return narrow.bytes_up > 200'000; }));
  net_.Cut(narrow, /*closed=*/true);
  EXPECT_EQ(Settled(mirror), absl::OkStatus());
  EXPECT_LT(narrow.bytes_up, 400'000U);
  program.port.path = nullptr;
}

TEST_P(Merging, RequestsPerSecondSparesReopeningAndRecovering) {
  Program& program = StartWith({.requests_per_second = 20});
  Bus& publishing = Start().bus;
  Publisher publisher = publishing.Publish<::sim::Unit>("t").value();
  Put(publisher, 0, 1);
  std::vector<Mirror> mirrors;
  for (int i = 0; i < 60; ++i) {
    mirrors.push_back(program.bus.Subscribe<::sim::Unit>("t").value());
    RunFor(milliseconds(100));
  }
  CutOff(program);
  RunFor(seconds(5));
  publisher = publishing.Publish<::sim::Unit>("t", {.if_taken = IfTaken::kReplace}).value();
  Put(publisher, 1, 1);
  RunFor(seconds(1));
  for (Mirror& mirror : mirrors)
    ASSERT_TRUE(mirror.Collection<::sim::Unit>().Find("1").has_value()) << mirror.status();
}

TEST_P(Merging, RequestsPerSecondSparesWhatGatheredInAPause) {
  Program& program = StartWith({.requests_per_second = 20});
  std::vector<Directory> watches;
  watches.reserve(45);
  RunFor(seconds(1));
  for (int i = 0; i < 45; ++i) watches.push_back(program.bus.Watch().value());
  PauseBrokers(milliseconds(2200));
  RunFor(seconds(1));
  EXPECT_EQ(watches.back().WaitListed({}), absl::OkStatus());
  RunFor(seconds(3));
  for (int i = 0; i < 45; ++i) watches.push_back(program.bus.Watch().value());
  RunFor(seconds(1));
  EXPECT_TRUE(absl::IsResourceExhausted(watches.back().WaitListed({})));
}

TEST_P(Merging, ChannelsDoesNotCountATakeover) {
  Program& program = StartWith({.channels = 1});
  const Publisher publisher = program.bus.Publish<::sim::Unit>("t", {.durable = true}).value();
  RunFor(seconds(2));
  EXPECT_EQ(publisher.state(), PublisherState::kLive) << publisher.status();
}

INSTANTIATE_TEST_SUITE_P(HomeOrRelay, Merging, testing::Values("0", "1"));

using Reconnecting = Scene;

TEST_F(Reconnecting, AClientIsNotKeptOutByItsOwnFormerSession) {
  net_.StartBroker({.limits = {.connections = 1}});
  Program& program = Start();
  const Publisher publisher = program.bus.Publish<::sim::Unit>("t").value();
  RunFor(seconds(1));
  program.port.mute_until = program.port.deaf_until = net_.now() + seconds(4);
  RunFor(seconds(8));
  EXPECT_EQ(publisher.state(), PublisherState::kLive) << publisher.status();
}

}  // namespace
}  // namespace mirrorbus::sim
