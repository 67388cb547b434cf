// Peers of another protocol version.
#include "lib/transport/network.h"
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
  EXPECT_EQ(wire::Text(wire::OpenEnvelope(answer.envelope)->greeting()->error()),
            "the broker speaks protocol version 2, and the client version 1: upgrade the client");
}

}  // namespace
}  // namespace mirrorbus::test
