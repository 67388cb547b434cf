// A broker that holds one topic, and clients that try to reach it.
#pragma once

#include <gtest/gtest.h>

#include <list>
#include <optional>
#include <string>

#include "mirrorbus/broker.h"
#include "tests/network/mock_resolver.h"
#include "tests/process/items.h"
#include "tests/support/loopback.h"
#include "tests/support/tcp_proxy.h"
#include "tests/support/wait.h"

namespace mirrorbus::test {

using std::chrono::milliseconds;
using std::chrono::seconds;

// With this, whatever happens in a test does not happen because of the timeout.
inline const BusOptions kNoTimeout{.timeout = std::chrono::hours(1)};

inline bool Says(const absl::Status& status, const std::string& text) {
  return std::string(status.message()).find(text) != std::string::npos;
}

class NetworkTest : public testing::Test {
 protected:
  std::string At(const std::string& host) const {
    return "tcp://" + host + ":" + std::to_string(port_);
  }

  // It replaces any earlier one.
  void StartBroker(const std::string& host = "127.0.0.1") {
    writer_.reset();
    broker_.reset();
    broker_.emplace(Broker::Start({.listen = {At(host)}}).value());
    writer_.emplace(Polled(Bus::ViaBroker(At(host))), "t");
    writer_->Set("a", 1);
    Check((*writer_)->WaitAcked(kPatience));
  }

  Bus Polled(absl::StatusOr<Bus> bus) { return buses_.emplace_back(std::move(bus).value()); }
  Mirror Subscribe(absl::StatusOr<Bus> bus) {
    return Polled(std::move(bus)).Subscribe<world::Item>("t").value();
  }

  template <class Condition>
  [[nodiscard]] bool Until(Condition condition) {
    return RunUntil(
        condition,
        [this] {
          for (Bus& bus : buses_) bus.Poll(milliseconds(1));
        },
        seconds(60));
  }
  testing::AssertionResult Verifies(Mirror& mirror) {
    if (Until([&] { return mirror.state() == MirrorState::kVerified; }))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << mirror.status();
  }

  const uint16_t port_ = FreePort();
  const std::string endpoint_ = TcpEndpoint(port_);
  std::optional<Broker> broker_;
  std::list<Bus> buses_;
  std::optional<Writer> writer_;
};

}  // namespace mirrorbus::test
