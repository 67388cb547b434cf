// Lists of endpoints, and long round trips.
#include "lib/transport/keys.h"
#include "lib/transport/zmq/socket.h"
#include "lib/wire/envelope.h"
#include "tests/network/fixture.h"
#include "tests/support/tapped_bus.h"

namespace mirrorbus::test {
namespace {

using Dialling = NetworkTest;

TEST_F(Dialling, PassesOverEndpointsWhereNothingListens) {
  StartBroker();
  // Their head starts alone would outlast the test's patience.
  std::string list = "inproc://unbound,ipc:///nonexistent/socket,";
  for (int i = 0; i < 35; ++i) list += FreeEndpoint() + "," + At("unknown.test") + ",";
  Mirror mirror = Subscribe(Bus::ViaBroker(list + endpoint_, kNoTimeout));
  EXPECT_TRUE(Verifies(mirror));
  EXPECT_EQ(buses_.back().endpoint(), endpoint_);
}

TEST_F(Dialling, SilentEndpointDoesNotHoldUpALiveOne) {
  StartBroker();
  const uint16_t port = FreePort();
  const Descriptor silent = Listen(port);
  Mirror mirror = Subscribe(Bus::ViaBroker(TcpEndpoint(port) + "," + endpoint_, kNoTimeout));
  EXPECT_TRUE(Verifies(mirror));
}

TEST_F(Dialling, LeavesAnEndpointThatShakesHandsAndThenSaysNothing) {
  const std::string mute = FreeEndpoint();
  auto router = transport::Socket::Make(transport::SocketKind::kRouter, 0, false).value();
  ASSERT_TRUE(router->Bind(mute).ok());
  StartBroker();
  Mirror mirror = Subscribe(Bus::ViaBroker(mute + "," + endpoint_, {.timeout = seconds(1)}));
  EXPECT_TRUE(Verifies(mirror));
  EXPECT_TRUE(router->Readable()) << "it was never greeted";
}

TEST_F(Dialling, TriesAgainBesideAHandshakeThatWillNeverEnd) {
  StartBroker();
  TcpProxy proxy(endpoint_);
  proxy.Stall();
  Mirror mirror = Subscribe(Bus::ViaBroker(proxy.endpoint(), {.timeout = seconds(1)}));
  ASSERT_TRUE(Until([&] { return proxy.connections() > 0; }));
  proxy.ResumeNewConnections();
  // ZeroMQ would give up on the first connection after 30 s.
  EXPECT_TRUE(mirror.WaitVerified(seconds(20)).ok());
}

// The clients run side by side, because each takes many seconds.
TEST_F(Dialling, ConnectsAtARoundTripOfThreeSeconds) {
  const std::string server = transport::NewSecretKey();
  const std::string client = transport::NewSecretKey();
  BrokerOptions keyed_options{.listen = {FreeEndpoint()}};
  keyed_options.access.secret_key = server;
  keyed_options.access.users = {
      {.name = "ada", .keys = {transport::PublicKeyOf(client).value()}, .subscribe = {"*"}}};
  const Broker keyed = Broker::Start(keyed_options).value();
  StartBroker();

  std::list<TcpProxy> proxies;
  const auto far = [&](const std::string& endpoint) {
    TcpProxy& proxy = proxies.emplace_back(endpoint);
    proxy.Delay(seconds(3));
    proxy.Throttle(32'000 / 8);
    return proxy.endpoint();
  };
  int hellos = 0;
  Mirror plain = Subscribe(TappedBus(far(endpoint_), [&](Direction way, const wire::Message& sent) {
    if (way == Direction::kSent && wire::EnvelopeReader().Open(sent)->greeting() != nullptr)
      ++hellos;
  }));
  Mirror listed = Subscribe(Bus::ViaBroker(far(endpoint_) + "," + far(endpoint_)));
  Mirror with_keys = Subscribe(
      Bus::ViaBroker(far(keyed.endpoints().front()),
                     {.secret_key = client, .server_key = transport::PublicKeyOf(server).value()}));
  const Broker relay =
      Broker::Start({.listen = {FreeEndpoint()}, .upstream = far(endpoint_)}).value();

  EXPECT_TRUE(Verifies(plain));
  EXPECT_TRUE(Verifies(listed));
  EXPECT_TRUE(Until([&] { return with_keys.state() == MirrorState::kAbsent; }))
      << with_keys.status();
  EXPECT_TRUE(Until([&] { return relay.status().ok(); })) << relay.status();
  EXPECT_LE(hellos, 7);
}

}  // namespace
}  // namespace mirrorbus::test
