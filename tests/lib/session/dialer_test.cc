#include <gtest/gtest.h>

#include "lib/client/access.h"
#include "tests/simulation/network/net.h"

namespace mirrorbus::sim {
namespace {

// What a mirror says once a broker of this version has refused its Hello.
absl::Status RefusalByBrokerOf(uint16_t version) {
  Dice dice(1);
  Net net(dice, 1000);
  auto owned = std::make_unique<Port>(net);
  Port& port = *owned;
  port.on_send = [&](const wire::Message& hello) {
    fb::EnvelopeT reset;
    reset.version = version;
    reset.greeting = std::make_unique<fb::GreetingT>();
    reset.greeting->kind = fb::GreetingKind::Reset;
    reset.greeting->nonce = wire::EnvelopeReader().Open(hello)->greeting()->nonce();
    reset.greeting->code = static_cast<uint8_t>(absl::StatusCode::kFailedPrecondition);
    reset.greeting->error = "the broker's own words";
    wire::EnvelopeWriter writer;
    const std::span<const uint8_t> bytes = writer.Write(reset);
    port.Deliver({.envelope = {bytes.begin(), bytes.end()}});
  };
  Bus bus = detail::Access::OnNetwork(std::move(owned), true, {.linger = {}}).value();
  const Mirror mirror = bus.Subscribe<>("t").value();
  bus.Poll();
  bus.Poll();
  return mirror.status();
}

TEST(Dialer, ARefusalByABrokerOfAnotherVersionSaysWhatToUpgrade) {
  EXPECT_EQ(RefusalByBrokerOf(1).message(),
            "the client speaks protocol version 2, and the broker version 1: upgrade the broker");
  EXPECT_EQ(RefusalByBrokerOf(3).message(),
            "the client speaks protocol version 2, and the broker version 3: upgrade the client");
  EXPECT_EQ(RefusalByBrokerOf(2).message(), "the broker's own words");
}

}  // namespace
}  // namespace mirrorbus::sim
