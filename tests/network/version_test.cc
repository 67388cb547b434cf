// Peers of another protocol version.
#include "lib/session/direct/prefixes.h"
#include "lib/transport/network.h"
#include "lib/transport/zmq/zmq_network.h"
#include "lib/wire/envelope.h"
#include "tests/network/fixture.h"

namespace mirrorbus::test {
namespace {

using Version = NetworkTest;

TEST_F(Version, ABrokerTellsAClientOfVersionOneWhatToUpgrade) {
  StartBroker();
  const auto network = transport::MakeNetwork(endpoint_, /*bind=*/false, 1000).value();
  ASSERT_TRUE(network->Open(transport::Role::kBrokerClient).ok());
  fb::EnvelopeT hello;
  hello.version = 1;
  hello.greeting = std::make_unique<fb::GreetingT>();
  wire::EnvelopeWriter writer;
  wire::Message answer;
  ASSERT_TRUE(Until([&] {
    network->Wait(network->Now());
    network->Send({.envelope = writer.Write(hello)});
    return network->Receive(answer);
  }));
  EXPECT_EQ(
      wire::Text(flatbuffers::GetRoot<fb::Envelope>(answer.envelope.data())->greeting()->error()),
      "the broker speaks protocol version 2, and the client version 1: upgrade the client");
}

TEST_F(Version, ARelayReportsADirectPublisherOfVersionOneAndRecoversWhenThatIsUpgraded) {
  auto old = transport::MakeNetwork(endpoint_, /*bind=*/true, 1000).value();
  ASSERT_TRUE(old->Open(transport::Role::kDirectPublisher).ok());
  const Broker relay =
      Broker::Start({.listen = {"tcp://127.0.0.1:*"}, .upstream = endpoint_}).value();
  Mirror mirror = Subscribe(Bus::ViaBroker(relay.endpoints().front()));
  fb::EnvelopeT beat;
  beat.version = 1;
  wire::EnvelopeWriter writer;
  ASSERT_TRUE(Until([&] {
    old->Wait(old->Now());
    for (wire::Message ignored; old->Receive(ignored);) continue;
    old->Send({.route = client::kBeatPrefix, .envelope = writer.Write(beat)});
    const absl::Status health = relay.status();
    return health.ok() || Says(health, "the publisher version 1");
  }));
  ASSERT_FALSE(relay.status().ok());

  old.reset();
  Writer upgraded(Polled(Bus::Bind(endpoint_)), "t");
  upgraded.Set("a", 1);
  EXPECT_TRUE(Verifies(mirror));
  EXPECT_TRUE(Until([&] { return relay.status().ok(); }));
}

}  // namespace
}  // namespace mirrorbus::test
