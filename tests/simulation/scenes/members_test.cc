// Brokers that are full, refuse or cannot be reached, and a database that forgets a home.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/simulation/network/cluster.h"
#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

class MemberScene : public Scene {
 protected:
  MemberScene() { net_.disk.emplace(); }

  void StartMember(size_t number, const BrokerOptions& options = {}) {
    net_.StartBroker(options, number, cluster_.Join(number, options.takeover));
  }
  bool Until(const std::function<bool()>& done, Duration most = std::chrono::seconds(30)) {
    return RunUntil(
        [&] {
          cluster_.Step();
          return done();
        },
        most);
  }
  void Pass(Duration time) {
    Until([] { return false; }, time);
  }
  bool Increments(Mirror& mirror) {
    EXPECT_TRUE(mirror.Map("map")->Increment("n", 1).ok());
    return Until([&] { return mirror.pending_mutations() == 0; }) && mirror.status().ok();
  }

  Cluster cluster_{net_, dice_};
};

TEST_F(MemberScene, AHomeWhoseClaimTheDatabaseLostAsksAgainAfterItsWriteIsFenced) {
  StartMember(0);
  Mirror mirror = Start().bus.Subscribe<>("t", {.maps = true}).value();
  ASSERT_TRUE(Increments(mirror));
  Pass(std::chrono::seconds(1));
  cluster_.LoseHome("t");
  EXPECT_TRUE(Increments(mirror));
  EXPECT_GT(cluster_.tables.fenced_writes, 0U);
  EXPECT_EQ(mirror.Map("map")->Get("n"), MapValue(2));
}

TEST_F(MemberScene, AMembersLimitsOnConnectionsAndChannelsBindNoOtherMember) {
  StartMember(0, {.limits = {.connections = 1, .channels = 2}});
  Mirror local = Start("0").bus.Subscribe<>("t", {.maps = true}).value();
  ASSERT_TRUE(Increments(local));
  StartMember(1);
  Bus& bus = Start("1").bus;
  std::vector<Directory> directories;
  directories.reserve(4);
  for (int i = 0; i < 4; ++i) directories.push_back(bus.Watch().value());
  Pass(std::chrono::seconds(5));
  for (const Directory& directory : directories) {
    EXPECT_EQ(directory.topics().size(), 1U);
    EXPECT_EQ(directory.unreachable_brokers(), 0U);
  }
  Mirror remote = bus.Subscribe<>("t", {.maps = true}).value();
  EXPECT_TRUE(Increments(remote));
}

TEST_F(MemberScene, AMemberThatRefusesAServiceEndsItOnlyIfAllDoAndIsAskedAgain) {
  // Each prefix takes a place at each member, and the second starts with none left.
  std::vector<storage::Prefix> all(broker::PrefixRegistry::kMaxPrefixes);
  for (size_t i = 0; i < all.size(); ++i) all[i].text = absl::StrCat("other/", i);
  StartMember(0);
  StartMember(1);
  Pass(std::chrono::seconds(1));
  net_.hub(1)->Apply({.prefixes = all}, net_.now());
  Bus& bus = Start("0").bus;
  Service service = bus.Serve("doc/").value();
  size_t wanted = 0;
  service.OnDemand([&wanted](const std::string&, bool) { ++wanted; });
  std::vector<Mirror> mirrors;
  mirrors.reserve(8);
  for (int i = 0; i < 8; ++i) mirrors.push_back(bus.Subscribe<>(absl::StrCat("doc/", i)).value());
  EXPECT_TRUE(Until([&] { return wanted == mirrors.size(); }));
  EXPECT_TRUE(service.status().ok()) << service.status();

  for (const size_t number : {0, 1}) net_.hub(number)->Apply({.prefixes = all}, net_.now());
  const Service refused = bus.Serve("more/").value();
  EXPECT_TRUE(Until([&] { return absl::IsResourceExhausted(refused.status()); }));
}

TEST_F(MemberScene, AListingThroughARelaySaysHowManyMembersItLacks) {
  StartMember(0);
  StartMember(1);
  net_.StartBroker({.upstream = "0"}, 2);
  const Directory directory = Start("2").bus.Watch().value();
  net_.Shun(1, wire::kNever);
  EXPECT_TRUE(Until([&] { return directory.unreachable_brokers() == 1; }));
  net_.Shun(1, net_.now());
  EXPECT_TRUE(Until([&] { return directory.unreachable_brokers() == 0; }));
}

TEST_F(MemberScene, AFullRootLetsItsRelayIn) {
  net_.StartBroker({.limits = {.connections = 1}});
  Mirror local = Start("0").bus.Subscribe<>("t", {.maps = true}).value();
  ASSERT_TRUE(Increments(local));
  net_.StartBroker({.upstream = "0"}, 1);
  Mirror remote = Start("1").bus.Subscribe<>("t", {.maps = true}).value();
  EXPECT_TRUE(Increments(remote));
}

TEST_F(MemberScene, AClientThatFindsOneBrokerFullWaitsForAnotherThatIsDown) {
  net_.StartBroker({.limits = {.connections = 1}});
  Mirror first = Start("0").bus.Subscribe<>("t", {.maps = true}).value();
  ASSERT_TRUE(Increments(first));
  Mirror second = Start("0,1").bus.Subscribe<>("t", {.maps = true}).value();
  Pass(std::chrono::seconds(20));
  ASSERT_TRUE(second.status().ok()) << second.status();
  net_.StartBroker({.upstream = "0"}, 1);
  EXPECT_TRUE(Increments(second));
}

}  // namespace
}  // namespace mirrorbus::sim
