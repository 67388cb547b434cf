// What must not happen while something is waited for. Time is simulated, so each wait is long.
#include <string>
#include <vector>

#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

using ::sim::Unit;
using std::chrono::seconds;

class Waiting : public Scene {
 protected:
  Waiting() {
    net_.disk.emplace();
    net_.StartBroker({});
  }

  static void Set(Publisher& publisher, const std::string& name, Cell cell = 0) {
    ASSERT_TRUE(publisher.Collection<Unit>().Put({.name = name}, cell).ok());
    ASSERT_TRUE(publisher.Commit().ok());
  }
  Publisher Live(Bus& bus, const PublishOptions& options = {}) {
    Publisher publisher = bus.Publish<Unit>("t", options).value();
    EXPECT_TRUE(RunUntil([&] { return publisher.state() == PublisherState::kLive; }));
    return publisher;
  }
  bool Shows(Mirror& mirror, size_t units) {
    return RunUntil([&] {
      return mirror.state() == MirrorState::kVerified && mirror.Collection<Unit>().size() == units;
    });
  }
  // Whether the condition is true at every tick of that time.
  bool Stays(const std::function<bool()>& condition, Duration time) {
    return !RunUntil([&] { return !condition(); }, time);
  }
};

TEST_F(Waiting, ACellThatHasNotArrivedIsNotTakenForAnEmptyOne) {
  Publisher publisher = Live(Start().bus);
  Set(publisher, "a", 1);
  Program& viewer = Start();
  Mirror mirror = viewer.bus.Subscribe<Unit>("t", {.view = {{1}}}).value();
  EXPECT_FALSE(mirror.HasCell(1));
  ASSERT_TRUE(Shows(mirror, 1));
  EXPECT_TRUE(mirror.HasCell(0));

  viewer.port.mute_until = net_.now() + seconds(1);
  ASSERT_TRUE(mirror.SetView({50}).ok());
  EXPECT_TRUE(Stays([&] { return mirror.HasCell(1) && !mirror.HasCell(50); }, seconds(1)));
  EXPECT_EQ(mirror.state(), MirrorState::kVerified);
  ASSERT_TRUE(RunUntil([&] { return mirror.HasCell(50); }));
  EXPECT_FALSE(mirror.HasCell(1));
  EXPECT_TRUE(Shows(mirror, 0));
}

TEST_F(Waiting, ARelayWithNoUpstreamServesNoNewcomer) {
  net_.StartBroker({.upstream = "0"}, 1);
  Publisher publisher = Live(Start().bus);
  Set(publisher, "a");
  Mirror mirror = Start("1").bus.Subscribe<Unit>("t").value();
  ASSERT_TRUE(Shows(mirror, 1));

  net_.Isolate(1, net_.now() + seconds(30));
  Set(publisher, "b");
  ASSERT_TRUE(RunUntil([&] { return mirror.state() == MirrorState::kStale; }));
  Mirror newcomer = Start("1").bus.Subscribe<Unit>("t").value();
  EXPECT_TRUE(Stays([&] { return newcomer.state() == MirrorState::kConnecting; }, seconds(20)));
  EXPECT_TRUE(Shows(newcomer, 2));
  EXPECT_TRUE(Shows(mirror, 2));
}

TEST_F(Waiting, ARelayAcksNoCommitThatTheRootHasNot) {
  net_.StartBroker({.upstream = "0"}, 1);
  Publisher publisher = Live(Start("1").bus, {.durable = true});
  Set(publisher, "a");
  ASSERT_TRUE(RunUntil([&] { return publisher.unacked_commits() == 0; }));

  net_.Isolate(1, net_.now() + seconds(6));
  Set(publisher, "b");
  EXPECT_TRUE(Stays([&] { return publisher.unacked_commits() != 0; }, seconds(6)));
  ASSERT_TRUE(RunUntil([&] { return publisher.unacked_commits() == 0; }));
  EXPECT_EQ(net_.disk->List()->topics.at(0).entities, 2U);
}

TEST_F(Waiting, AServiceThatAdmitsKeepsItsTopicsClosedWhileItIsDown) {
  {
    Bus& application = Start().bus;
    const Service service = application.Serve("t", {.admit = true}).value();
    RunFor(seconds(1));
    Publisher publisher = Live(application, {.durable = true, .authority = true, .admit = true});
    Set(publisher, "a");
    ASSERT_TRUE(RunUntil([&] { return publisher.unacked_commits() == 0; }));
  }
  net_.KillBroker(/*closed=*/true);
  net_.StartBroker({});
  const Mirror mirror = Start().bus.Subscribe<Unit>("t").value();
  EXPECT_TRUE(Stays([&] { return mirror.state() != MirrorState::kVerified; }, seconds(30)));
  EXPECT_EQ(mirror.status(), absl::OkStatus());
}

TEST_F(Waiting, IdleTopicsCostNoMoreThanHeartbeats) {
#ifdef NDEBUG
  constexpr size_t kTopics = 10'000;
#else
  constexpr size_t kTopics = 1'000;  // An unoptimised build would take minutes to open more.
#endif
  static Path path;  // It outlives the programs.
  Program& publishing = Start();
  Program& subscribing = Start();
  publishing.port.path = subscribing.port.path = &path;
  std::vector<Publisher> publishers;
  std::vector<Mirror> mirrors;
  for (size_t i = 0; i < kTopics; ++i) {
    Set(publishers.emplace_back(publishing.bus.Publish<Unit>(std::to_string(i)).value()), "a");
    mirrors.push_back(subscribing.bus.Subscribe<Unit>(std::to_string(i)).value());
  }
  for (Mirror& mirror : mirrors) ASSERT_TRUE(Shows(mirror, 1));
  RunFor(seconds(1));

  // The limit is a byte a second on each link for each of 10,000.
  path = {};
  RunFor(seconds(10));
  EXPECT_GT(path.bytes_up, 0U);
  EXPECT_LT(path.bytes_up + path.bytes_down, 2U * 10'000 * 10);
  EXPECT_EQ(std::ranges::count(mirrors, MirrorState::kVerified, &Mirror::state), kTopics);
  Set(publishers.back(), "b");
  EXPECT_TRUE(Shows(mirrors.back(), 2));
}

}  // namespace
}  // namespace mirrorbus::sim
