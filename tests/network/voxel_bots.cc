// The voxel example's bots, each on a long and narrow link. It needs the examples to be built.
#include <gtest/gtest.h>

#include <chrono>

#include "examples/voxel/bots.h"
#include "mirrorbus/broker.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::test {
namespace {

TEST(Voxel, BotsPassOverALinkOf150MillisecondsAnd256Kilobits) {
  const Broker broker = Broker::Start({.listen = {"tcp://127.0.0.1:*", "inproc://voxel"}}).value();
  TcpProxy proxy(broker.endpoints().front());
  proxy.Delay(std::chrono::milliseconds(150));
  proxy.Throttle(256'000 / 8);
  voxel::Server server("inproc://voxel");
  EXPECT_NO_THROW(voxel::RunBots(server, proxy.endpoint(), proxy.endpoint()));
  EXPECT_EQ(proxy.connections(), 2U);
}

}  // namespace
}  // namespace mirrorbus::test
