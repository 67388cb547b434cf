// Host names.
#include <cstdlib>

#include "tests/network/fixture.h"

namespace mirrorbus::test {
namespace {

using HostName = NetworkTest;

TEST_F(HostName, WithOnlyAnIpv6Address) {
  if (!Broker::Start({.listen = {"tcp://[::1]:*"}}).ok()) GTEST_SKIP() << "no IPv6 loopback";
  StartBroker("[::1]");
  SetAddresses("six.test", {"::1"});
  Mirror mirror = Subscribe(Bus::ViaBroker(At("six.test")));
  EXPECT_TRUE(Verifies(mirror));
  EXPECT_EQ(buses_.back().endpoint(), At("six.test"));
}

TEST_F(HostName, WhoseLastAddressIsTheLiveOne) {
  StartBroker();
  SetAddresses("many.test", {"127.0.0.2", "::1", "127.0.0.3", "127.0.0.1"});
  Mirror mirror = Subscribe(Bus::ViaBroker(At("many.test"), kNoTimeout));
  EXPECT_TRUE(Verifies(mirror));
}

TEST_F(HostName, WhoseFirstAddressIsSilent) {
  const Descriptor silent = Listen(port_);
  StartBroker("127.0.0.2");
  SetAddresses("half.test", {"127.0.0.1", "127.0.0.2"});
  Mirror mirror = Subscribe(Bus::ViaBroker(At("half.test"), kNoTimeout));
  EXPECT_TRUE(Verifies(mirror));
}

TEST_F(HostName, InTheDirectWiringAndForARelay) {
  SetAddresses("direct.test", {"127.0.0.2", "127.0.0.1"});
  Writer writer(Polled(Bus::Bind(endpoint_)), "t");
  writer.Set("a", 1);
  Mirror direct = Subscribe(Bus::Connect(At("direct.test")));
  EXPECT_TRUE(Verifies(direct));

  const Broker relay =
      Broker::Start({.listen = {FreeEndpoint()}, .upstream = At("direct.test")}).value();
  Mirror relayed = Subscribe(Bus::ViaBroker(relay.endpoints().front()));
  EXPECT_TRUE(Verifies(relayed));
}

TEST_F(HostName, ThatAppearsLaterAndThenMoves) {
  StartBroker();
  Mirror mirror = Subscribe(Bus::ViaBroker(At("late.test"), kNoTimeout));
  ASSERT_TRUE(Until([&] { return Says(mirror.status(), "name not found"); }));
  SetAddresses("late.test", {"127.0.0.1"});
  ASSERT_TRUE(Verifies(mirror));

  SetAddresses("late.test", {"127.0.0.2"});
  StartBroker("127.0.0.2");
  writer_->Set("b", 2);
  EXPECT_TRUE(Until([&] { return ContentsOf(mirror) == "a=1 b=2"; }));
}

TEST_F(HostName, KeepsItsAddressWhileTheResolverIsDown) {
  StartBroker();
  TcpProxy proxy(endpoint_);
  SetAddresses("flaky.test", {"127.0.0.1"});
  const std::string named = "tcp://flaky.test:" + std::to_string(PortOf(proxy.endpoint()));
  Mirror mirror = Subscribe(Bus::ViaBroker(named, {.timeout = seconds(1)}));
  ASSERT_TRUE(Verifies(mirror));

  FailLookups("flaky.test");
  const int lookups = LookupsOf("flaky.test");
  proxy.Stall();
  ASSERT_TRUE(Until([&] { return LookupsOf("flaky.test") > lookups + 1; }));
  proxy.ResumeNewConnections();
  EXPECT_TRUE(Verifies(mirror));
}

TEST_F(HostName, ThatHangsHoldsUpNeitherTheNextEndpointNorAnotherBus) {
  HangLookups("slow.test");
  Mirror stuck = Subscribe(Bus::ViaBroker(At("slow.test"), {.timeout = milliseconds(20)}));
  ASSERT_TRUE(Until([] { return LookupsOf("slow.test") == 1; }));
  StartBroker();
  Mirror mirror = Subscribe(Bus::ViaBroker(At("slow.test") + "," + endpoint_, kNoTimeout));
  EXPECT_TRUE(Verifies(mirror));
  EXPECT_EQ(LookupsOf("slow.test"), 2) << "one for each bus, however many timeouts have passed";

  SetAddresses("slow.test", {"127.0.0.1"});
  EXPECT_TRUE(Until([&] { return stuck.last_commit().number != 0; }));
}

bool TimesOutWhileALookupHangs() {
  HangLookups("never.test");
  Bus bus = Bus::ViaBroker("tcp://never.test:7400").value();
  Mirror mirror = bus.Subscribe<world::Item>("t").value();
  return WaitFor([] { return LookupsOf("never.test") == 1; }) &&
         Says(mirror.WaitVerified(milliseconds(10)),
              "tcp://never.test:7400: the name look-up is still running");
}

TEST(HostNameDeathTest, ThatHangsHoldsUpNeitherATimeoutNorTheExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::exit(TimesOutWhileALookupHangs() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST_F(HostName, ThatCannotBeOneIsRefusedAtOnce) {
  for (const std::string bad : {"tcp://*:7400", "tcp://a b:7400", "tcp://[]:1", "tcp://host:*"}) {
    const absl::Status status = Bus::ViaBroker(endpoint_ + "," + bad).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status) && Says(status, bad)) << status;
  }
}

}  // namespace
}  // namespace mirrorbus::test
