// One broker of a cluster is full, or the others cannot reach it.
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "mirrorbus/bus.h"
#include "tests/cluster/fixture.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::test {
namespace {

using BadMember = ClusterTest;

TEST_F(BadMember, OneThatIsFullStillServesItsTopicsThroughTheOthers) {
  StartMember(0, {"--limit", "connections=1", "--client-timeout", "600"});
  Bus bus = Bus::ViaBroker(seats_[0].endpoint, {.timeout = kPatience}).value();
  Mirror mirror = bus.Subscribe<>("maps", {.maps = true}).value();
  ASSERT_TRUE(mirror.WaitVerified(kPatience).ok());

  StartMember(1);
  ASSERT_EQ(HomeOf("maps"), 0U);
  ExpectExit(1, Args{"ls"} + Via(0), {"limits.connections"});
  EXPECT_EQ(Output(Args{"map", "incr", "maps", "map", "n"} + Via(1)), "1\n");
}

TEST_F(BadMember, OneThatIsUnreachableHoldsUpNoListingServiceOrNewTopic) {
  StartMember(0);
  Output(Args{"map", "incr", "stored", "map", "n"} + Via(0));
  TcpProxy way(seats_[1].endpoint);
  StartMember(1, {"--advertise", way.endpoint()});
  Bus bus = Bus::ViaBroker(seats_[0].endpoint).value();
  const auto poll = [&bus] { bus.Poll(std::chrono::milliseconds(10)); };
  Directory directory = bus.Watch().value();
  ASSERT_TRUE(directory.WaitListed(kPatience).ok());

  way.Stall();
  ASSERT_TRUE(RunUntil([&] { return directory.unreachable_brokers() == 1; }, poll));
  const Finished listed = Run(Args{"ls", "--json"} + Via(0));
  EXPECT_EQ(listed.code, 0);
  EXPECT_TRUE(Has(listed.output, {"stored"}));
  EXPECT_TRUE(Has(listed.errors, {"may lack topics"}));

  constexpr size_t kTopics = 12;
  Service service = bus.Serve("doc/").value();
  std::set<std::string> wanted;
  service.OnDemand([&wanted](const std::string& topic, bool) { wanted.insert(topic); });
  std::vector<Mirror> mirrors;
  mirrors.reserve(kTopics);
  for (size_t i = 0; i < kTopics; ++i)
    mirrors.push_back(bus.Subscribe<>(absl::StrCat("doc/", i)).value());
  EXPECT_TRUE(RunUntil([&] { return wanted.size() == kTopics; }, poll));
  EXPECT_TRUE(WaitFor([&] { return Healthy(0); }));
  EXPECT_TRUE(WaitFor([&] { return Has(Healthz(1), {" 503 ", "cannot reach", way.endpoint()}); }));

  way.Resume();
  EXPECT_TRUE(RunUntil([&] { return directory.unreachable_brokers() == 0 && Healthy(1); }, poll));
}

}  // namespace
}  // namespace mirrorbus::test
