// What a client says when it cannot connect.
#include <functional>
#include <vector>

#include "tests/network/fixture.h"

namespace mirrorbus::test {
namespace {

class Cause : public NetworkTest {
 protected:
  // In the state and the waits of a mirror, a publisher and their bus, and in a relay's health.
  void ExpectEverywhere(const std::string& endpoints, const std::string& text) {
    Bus bus = Polled(Bus::ViaBroker(endpoints, {.timeout = seconds(1), .linger = {}}));
    Mirror mirror = bus.Subscribe<world::Item>("t").value();
    Writer writer(bus, "u");
    writer.Set("a", 1);
    Bus direct_bus = Polled(Bus::Connect(endpoints, {.timeout = seconds(1)}));
    const Mirror direct = direct_bus.Subscribe<world::Item>("t").value();
    const Broker relay = Broker::Start({.listen = {FreeEndpoint()}, .upstream = endpoints}).value();

    const std::vector<std::function<absl::Status()>> reports = {
        [&] { return mirror.status(); },
        [&] { return bus.connection(); },
        [&] { return writer->connection(); },
        [&] { return mirror.WaitVerified(Duration::zero()); },
        [&] { return writer->WaitLive({}); },
        [&] { return writer->WaitAcked({}); },
        [&] { return bus.RemoveTopic("t", {}); },
        [&] { return direct_bus.connection(); },
        [&] { return relay.status(); }};
    for (size_t i = 0; i < reports.size(); ++i)
      ASSERT_TRUE(Until([&] { return Says(reports[i](), text); })) << i << ": " << reports[i]();
    EXPECT_EQ(mirror.state(), MirrorState::kConnecting);
    EXPECT_TRUE(absl::IsUnavailable(mirror.status()));
    EXPECT_TRUE(writer->status().ok()) << "it has not failed";
  }
};

TEST_F(Cause, OfEachEndpointInAList) {
  SetAddresses("two.test", {"127.0.0.1", "127.0.0.2"});
  FailLookups("failing.test");
  const std::string path = "ipc:///nonexistent/socket";
  ExpectEverywhere(
      endpoint_ + "," + At("unknown.test") + "," + path + "," + At("two.test") + "," +
          At("failing.test"),
      endpoint_ + ": connection refused; " + At("unknown.test") + ": name not found; " + path +
          ": no such file or directory; " + At("two.test") +
          ": connection refused at 127.0.0.1, connection refused at 127.0.0.2; " +
          At("failing.test") + ": the name look-up failed (temporary failure in name resolution)");
}

TEST_F(Cause, LookupStillRunning) {
  HangLookups("hanging.test");
  ExpectEverywhere(At("hanging.test"), At("hanging.test") + ": the name look-up is still running");
}

TEST_F(Cause, ServerThatSaysNothing) {
  const Descriptor silent = Listen(port_);
  ExpectEverywhere(endpoint_, endpoint_ + ": no answer to the handshake");
}

TEST_F(Cause, ProxyWithNothingBehindIt) {
  const TcpProxy proxy(endpoint_);
  ExpectEverywhere(proxy.endpoint(),
                   proxy.endpoint() + ": the connection was closed during the handshake");
}

TEST_F(Cause, NothingBoundInProcess) {
  EXPECT_TRUE(Says(Bus::ViaBroker("inproc://nobody")->connection(),
                   "inproc://nobody: nothing in this process has bound it"));
}

TEST_F(Cause, ComesWithAnOutageAndGoesWithIt) {
  StartBroker();
  Mirror mirror = Subscribe(Bus::ViaBroker(endpoint_));
  const Bus bus = buses_.back();
  EXPECT_TRUE(mirror.status().ok()) << "nothing has gone wrong yet";
  EXPECT_FALSE(bus.connection().ok());
  ASSERT_TRUE(Verifies(mirror));
  EXPECT_TRUE(bus.connection().ok());

  broker_.reset();
  EXPECT_TRUE(Until([&] { return Says(mirror.status(), endpoint_ + ": connection refused"); }));
  EXPECT_EQ(mirror.state(), MirrorState::kStale);

  StartBroker();
  ASSERT_TRUE(Verifies(mirror));
  EXPECT_TRUE(mirror.status().ok());
  EXPECT_TRUE(bus.connection().ok());
}

}  // namespace
}  // namespace mirrorbus::test
