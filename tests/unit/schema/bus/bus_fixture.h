// An embedded broker, with one bus for publishers and one for mirrors.
#pragma once

#include <chrono>

#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "tests/support/wait.h"
#include "tests/unit/schema/schema_text.h"

namespace mirrorbus::test {

class BusFixture : public ::testing::Test {
 protected:
  // Polls both buses until the condition holds.
  template <class Condition>
  bool Until(const Condition& condition) {
    return RunUntil(condition, [&] {
      publishing_.Poll();
      reading_.Poll(std::chrono::milliseconds(1));
    });
  }

  // Commits, and waits for the mirror to verify that very state.
  ::testing::AssertionResult Deliver(Publisher& publisher, const Mirror& mirror) {
    const absl::Status status = publisher.Commit();
    if (status.ok() && Until([&] {
          return mirror.state() == MirrorState::kVerified &&
                 mirror.last_commit().number == publisher.last_commit().number &&
                 mirror.last_commit().digest == publisher.last_commit().digest;
        }) &&
        mirror.stats().divergences == 0) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << "commit: " << status << "; publisher: " << publisher.status()
           << "; mirror: " << mirror.status() << "; divergences: " << mirror.stats().divergences;
  }

  Broker broker_ = Must(Broker::Start({.listen = {"tcp://127.0.0.1:*"}}));
  Bus publishing_ = Must(Bus::ViaBroker(broker_.endpoints()[0]));
  Bus reading_ = Must(Bus::ViaBroker(broker_.endpoints()[0]));
};

}  // namespace mirrorbus::test
