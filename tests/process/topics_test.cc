// Topics that come, idle and go.
#include <algorithm>
#include <set>

#include "tests/process/fixture.h"

namespace mirrorbus::test {
namespace {

class Topics : public BusTest {
 protected:
  // "a+ b-" for a topic with a publisher and one without.
  testing::AssertionResult Lists(const Directory& directory, const std::string& expected) {
    std::string listed;
    const bool matched = Until([&] {
      listed.clear();
      for (const TopicInfo& topic : directory.topics()) {
        listed.append(listed.empty() ? "" : " ").append(topic.name);
        listed.append(topic.has_publisher ? "+" : "-");
      }
      return listed == expected;
    });
    return testing::AssertionResult(matched) << "it lists: " << listed;
  }

  void PublishAndLeave(const std::string& topic) {
    Writer writer(ViaBroker(), topic);
    writer.Set("left", 1);
    Check(writer->WaitAcked(kPatience));
  }
};

TEST_F(Topics, DashboardMissesARobot) {
  constexpr size_t kRobots = 50;
  StartBroker();
  Writer outsider(ViaBroker(), "robotics");
  outsider.Set("a", 1);
  std::list<Writer> robots;
  const auto add_robot = [&] {
    const auto number = static_cast<int64_t>(robots.size());
    robots.emplace_back(ViaBroker(), "robot/" + std::to_string(number)).Set("number", number);
  };
  while (robots.size() < 5) add_robot();
  for (Writer& robot : robots) Check(robot->WaitAcked(kPatience));

  Bus dashboard = ViaBroker();
  Directory directory = dashboard.Watch("robot/").value();
  std::map<std::string, Mirror> mirrors;
  std::set<std::string> online;
  directory.OnChange([&](const TopicInfo& topic, bool gone) {
    EXPECT_FALSE(gone);
    if (!mirrors.contains(topic.name))
      mirrors.emplace(topic.name, Subscribe(dashboard, topic.name));
    if (topic.has_publisher) {
      online.insert(topic.name);
    } else {
      online.erase(topic.name);
    }
  });
  ASSERT_EQ(directory.WaitListed(kPatience), absl::OkStatus());
  EXPECT_EQ(directory.topics().size(), 5);

  while (robots.size() < kRobots) add_robot();
  ASSERT_TRUE(Until([&] { return online.size() == kRobots; }));
  for (size_t i = 0; i < kRobots; ++i) {
    EXPECT_TRUE(Holds(mirrors.at("robot/" + std::to_string(i)), "number=" + std::to_string(i)));
  }

  robots.pop_front();
  EXPECT_TRUE(Until([&] { return !online.contains("robot/0"); }));
  EXPECT_TRUE(Until([&] { return !mirrors.at("robot/0").has_publisher(); }));
  EXPECT_EQ(ContentsOf(mirrors.at("robot/0")), "number=0");
  EXPECT_EQ(mirrors.size(), kRobots);
}

TEST_F(Topics, DirectoryOutOfDateAfterABrokerRestart) {
  StartBroker();
  PublishAndLeave("abandoned");
  Writer writer(ViaBroker(), "live");
  writer.Set("a", 1);
  const Directory directory = ViaBroker().Watch().value();
  ASSERT_TRUE(Lists(directory, "abandoned- live+"));
  StartBroker();
  EXPECT_TRUE(Lists(directory, "live+"));
}

TEST_F(Topics, AbandonedTopicKeptForEverOrDroppedInUse) {
  constexpr milliseconds kKept{500};
  StartBroker({.keep_abandoned = kKept});
  Directory directory = ViaBroker().Watch().value();
  Check(directory.WaitListed(kPatience));
  std::map<std::string, Clock::time_point> dropped;
  directory.OnChange([&](const TopicInfo& topic, bool gone) {
    if (gone) dropped[topic.name] = Clock::now();
  });
  std::optional<Mirror> mirror = Subscribe(ViaBroker(), "read");
  ASSERT_TRUE(Becomes(*mirror, MirrorState::kAbsent));
  PublishAndLeave("read");
  const Clock::time_point start = Clock::now();
  PublishAndLeave("unread");

  ASSERT_TRUE(Until([&] { return dropped.contains("unread"); }));
  EXPECT_GE(dropped["unread"] - start, kKept);
  EXPECT_TRUE(Lists(directory, "read-"));
  EXPECT_TRUE(Holds(*mirror, "left=1"));
  mirror.reset();
  EXPECT_TRUE(Lists(directory, ""));
}

TEST_F(Topics, RemovalThatTakesALiveTopicOrLeavesADeadOne) {
  StartBroker();
  PublishAndLeave("abandoned");
  Writer writer(ViaBroker(), "live");
  writer.Set("a", 1);
  Bus admin = ViaBroker();
  const Directory directory = admin.Watch().value();
  ASSERT_TRUE(Lists(directory, "abandoned- live+"));

  EXPECT_TRUE(Mentions(admin.RemoveTopic("live", kPatience), "publisher"));
  EXPECT_TRUE(absl::IsNotFound(admin.RemoveTopic("unknown", kPatience)));
  EXPECT_EQ(admin.RemoveTopic("abandoned", kPatience), absl::OkStatus());
  EXPECT_TRUE(Lists(directory, "live+"));
  EXPECT_TRUE(Becomes(Subscribe(admin, "abandoned"), MirrorState::kAbsent));
}

TEST_F(Topics, BrokerFeaturesSilentlyIgnoredInTheDirectWiring) {
  Bus bus = Bus::Connect(endpoint_).value();
  EXPECT_TRUE(Mentions(bus.Watch().status(), "broker"));
  EXPECT_TRUE(Mentions(bus.RemoveTopic(kTopic, kPatience), "broker"));
  EXPECT_TRUE(Mentions(bus.Subscribe<world::Item>(kTopic, {.max_rate = 1}).status(), "broker"));
  EXPECT_TRUE(Mentions(bus.Publish<world::Item>(kTopic, {.take_over = true}).status(), "broker"));
}

}  // namespace
}  // namespace mirrorbus::test
