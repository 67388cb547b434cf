// A relay that gets its upstream back passes its subscribers on again.
#include <set>
#include <string>
#include <vector>

#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

using std::chrono::seconds;

class RelayRecovery : public Scene {
 protected:
  RelayRecovery() {
    net_.StartBroker({});
    for (const size_t relay : {1, 2}) net_.StartBroker({.upstream = "0"}, relay);
  }

  bool Verifies(const Mirror& mirror) {
    RunUntil([&] {
      return mirror.state() == MirrorState::kVerified || mirror.state() == MirrorState::kFailed;
    });
    return mirror.state() == MirrorState::kVerified;
  }
  Mirror Join(Program& program) {
    return program.bus.Subscribe<>("t", {.token = std::string(16, 't'), .maps = true}).value();
  }
};

// Credentials make the backlog as large in bytes as a hundred thousand subscribers do in notes.
TEST_F(RelayRecovery, NewcomersAreServedWhileALargeBacklogIsOfferedAgain) {
  constexpr size_t kTopics = 4;
  constexpr size_t kBacklogBytes = sync::Link::kMaxNoteBytes / 4 + (size_t{4} << 20);
  Bus& publishing = Start().bus;
  std::vector<Publisher> publishers;
  for (size_t i = 0; i < kTopics; ++i) {
    publishers.push_back(publishing.Publish<::sim::Unit>(std::to_string(i)).value());
    ASSERT_EQ(publishers.back().Commit(), absl::OkStatus());
  }
  Bus& crowd = Start("1").bus;
  net_.KillBroker(/*closed=*/true);
  std::vector<Mirror> mirrors;
  const SubscribeOptions heavy{.credential = std::string(kMaxCredentialBytes, 'c')};
  while (mirrors.size() * kMaxCredentialBytes < kBacklogBytes) {
    mirrors.push_back(
        crowd.Subscribe<::sim::Unit>(std::to_string(mirrors.size() % kTopics), heavy).value());
  }
  RunFor(seconds(2));
  net_.StartBroker({});
  ASSERT_TRUE(RunUntil([this] { return net_.hub(1)->health().ok(); }));
  const Mirror newcomer = crowd.Subscribe<::sim::Unit>("0").value();
  EXPECT_TRUE(Verifies(newcomer)) << newcomer.status();
  for (const Mirror& mirror : mirrors) ASSERT_TRUE(Verifies(mirror)) << mirror.status();
}

TEST_F(RelayRecovery, ASubscriberWaitsAtItsRelayWhileItsAuthorityIsSwamped) {
  Program& server = Start();
  Publisher authority =
      server.bus.Publish<::sim::Unit>("t", {.authority = true, .auto_commit = true}).value();
  Service service = server.bus.Serve("other/", {.admit = true}).value();
  RunFor(seconds(1));
  server.frozen = true;
  Bus& crowd = Start().bus;
  std::vector<Mirror> applicants;
  const SubscribeOptions heavy{.credential = std::string(kMaxCredentialBytes, 'c')};
  while (applicants.size() * kMaxCredentialBytes < sync::Link::kMaxNoteBytes / 4) {
    const std::string topic = applicants.size() % 2 == 0 ? "other/a" : "other/b";
    applicants.push_back(crowd.Subscribe<::sim::Unit>(topic, heavy).value());
  }
  ASSERT_TRUE(RunUntil([&] { return applicants.back().state() == MirrorState::kFailed; }));
  const Mirror mirror = Start("1").bus.Subscribe<::sim::Unit>("t").value();
  RunFor(seconds(1));
  EXPECT_EQ(mirror.state(), MirrorState::kConnecting);
  server.frozen = false;
  EXPECT_TRUE(Verifies(mirror)) << mirror.status();
}

TEST_F(RelayRecovery, ADeadClientThatIsReplayedDoesNotEvictItsSuccessor) {
  Program& first = Start("1");
  const Mirror dead = Join(first);
  ASSERT_TRUE(Verifies(dead));
  net_.KillBroker(/*closed=*/true);
  net_.Isolate(1, net_.now() + seconds(2));
  first.Kill(/*closed=*/false);
  net_.StartBroker({});
  const Mirror live = Join(Start("2"));
  ASSERT_TRUE(Verifies(live));
  RunFor(seconds(15));
  EXPECT_EQ(live.state(), MirrorState::kVerified) << live.status();
}

TEST_F(RelayRecovery, ALiveClientThatIsReplayedStillEvictsItsPredecessor) {
  const Mirror predecessor = Join(Start("2"));
  ASSERT_TRUE(Verifies(predecessor));
  net_.Isolate(1, net_.now() + seconds(5));
  RunFor(seconds(4));
  const Mirror successor = Join(Start("1"));
  EXPECT_TRUE(Verifies(successor)) << successor.status();
  EXPECT_TRUE(RunUntil([&] { return absl::IsAborted(predecessor.status()); }));
}

using SlicedRelay = Scene;

TEST_F(SlicedRelay, SubscribersAreReleasedAFewAtEachTurnAndAllComeBack) {
  constexpr size_t kMirrors = 60;
  net_.disk.emplace();
  net_.StartBroker({});
  net_.heavy_work = 64;
  net_.StartBroker({.upstream = "0"}, 1);
  Bus& crowd = Start("1").bus;
  std::vector<Mirror> mirrors;
  const auto join = [&] {
    mirrors.push_back(
        crowd.Subscribe<>(std::to_string(mirrors.size() % 3), {.maps = true}).value());
  };
  const auto settled = [&] {
    return std::ranges::all_of(mirrors, [](const Mirror& mirror) {
      return mirror.state() == MirrorState::kVerified && mirror.pending_mutations() == 0;
    });
  };
  const auto served = [this] { return net_.hub(1)->stats().served_subscribers; };
  while (mirrors.size() < kMirrors) join();
  ASSERT_TRUE(RunUntil(settled));
  net_.KillBroker(/*closed=*/true);
  net_.StartBroker({});
  ASSERT_TRUE(RunUntil([&] { return served() < kMirrors; }));
  // These reach the relay while some of its subscribers still have channels of the old session.
  for (Mirror& mirror : mirrors) {
    ASSERT_TRUE(mirror.SetView({1}).ok());
    ASSERT_TRUE(mirror.Map("m")->Increment("n").ok());
  }
  mirrors.pop_back();
  join();
  std::set<size_t> seen;
  EXPECT_TRUE(RunUntil([&] { return *seen.insert(served()).first == 0; }));
  EXPECT_GE(seen.size(), 10U);
  EXPECT_TRUE(RunUntil([&] { return served() == kMirrors && settled(); }));
  EXPECT_TRUE(RunUntil([&] { return mirrors[0].Map("m")->Get("n") == MapValue(int64_t{20}); }));
}

TEST_F(SlicedRelay, TheHomeTakesUpTheCellsOfRelayedViewersAFewAtEachTurn) {
  constexpr Cell kViewers = 20;
  net_.heavy_work = 32;
  net_.StartBroker({});
  net_.heavy_work = 0;
  net_.StartBroker({.upstream = "0"}, 1);
  Bus& crowd = Start("1").bus;
  std::vector<Mirror> viewers;
  for (Cell cell = 1; cell <= kViewers; ++cell)
    viewers.push_back(crowd.Subscribe<::sim::Unit>("t", {.view = {{cell}}}).value());
  RunFor(seconds(2));
  Publisher authority = Start().bus.Publish<::sim::Unit>("t", {.authority = true}).value();
  size_t viewed = 0;
  authority.OnViewed([&](Cell, bool gained) { viewed += gained ? 1 : -1; });
  RunFor(seconds(1));
  ASSERT_EQ(authority.Commit(), absl::OkStatus());
  std::set<size_t> seen;
  EXPECT_TRUE(RunUntil([&] { return *seen.insert(viewed).first == kViewers; }));
  EXPECT_GE(seen.size(), kViewers / 2);
  EXPECT_TRUE(RunUntil([&] { return viewers.back().state() == MirrorState::kVerified; }));
}

}  // namespace
}  // namespace mirrorbus::sim
