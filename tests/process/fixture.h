// What the process tests share: peers in other processes, and a loop for the buses in this one.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mirrorbus/broker.h"
#include "tests/process/items.h"
#include "tests/support/child_process.h"
#include "tests/support/loopback.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus {
void PrintTo(MirrorState state, std::ostream* out);
}

namespace mirrorbus::test {

using std::chrono::milliseconds;
using std::chrono::seconds;

#ifndef NDEBUG
inline constexpr bool kSlowBuild = true;
#else
inline constexpr bool kSlowBuild = false;
#endif

// Added to a promised time, for a machine that is busy with other tests.
inline constexpr seconds kSlack{kSlowBuild ? 5 : 2};
inline constexpr char kTopic[] = "zone";

// mirrorbus_test_peer, ready for commands. Dropping it is kill -9.
class Peer : public ChildProcess {
 public:
  explicit Peer(std::vector<std::string> arguments);
  ~Peer();

  std::string Ask(const std::string& command);
  uint64_t Number(const std::string& command) { return std::stoull(Ask(command)); }

 private:
  std::string Answer();
};

// A mirror's callbacks, as "added a=1", "updated a=1>2" and "removed a=2".
class Events {
 public:
  explicit Events(Mirror& mirror);
  // Those since the last call, sorted and joined by ", ".
  std::string Take();

 private:
  std::shared_ptr<std::vector<std::string>> events_;
};

class BusTest : public testing::Test {
 protected:
  // Has Until poll the bus.
  Bus Polled(absl::StatusOr<Bus> bus) { return buses_.emplace_back(std::move(bus).value()); }
  Bus ViaBroker(const BusOptions& options = {}) {
    return Polled(Bus::ViaBroker(endpoint_, options));
  }
  static Mirror Subscribe(Bus bus, std::string_view topic = kTopic,
                          const SubscribeOptions& options = {});

  // On a thread, at endpoint_. It replaces any earlier one.
  void StartBroker(BrokerOptions options = {});

  [[nodiscard]] bool Until(const std::function<bool()>& condition, Duration timeout = kPatience);
  // For showing that something does not happen, and for tests about the passing of time itself.
  void PollFor(Duration duration);
  testing::AssertionResult Becomes(const Mirror& mirror, MirrorState state,
                                   Duration timeout = kPatience);
  testing::AssertionResult Becomes(Writer& writer, PublisherState state,
                                   Duration timeout = kPatience);
  // Until the mirror is verified with exactly these contents.
  testing::AssertionResult Holds(Mirror& mirror, const std::string& contents,
                                 Duration timeout = kPatience);
  testing::AssertionResult Holds(Peer& subscriber, const std::string& contents);

  const std::string endpoint_ = FreeEndpoint();
  std::optional<Broker> broker_;
  std::list<Bus> buses_;
  std::function<void()> after_polling_;  // Until runs it each time round.
};

enum class Wiring { kDirect, kBroker };
void PrintTo(Wiring wiring, std::ostream* out);

// For what must hold in both wirings. In the direct one the publisher binds endpoint_.
class WiringTest : public BusTest, public testing::WithParamInterface<Wiring> {
 protected:
  bool Direct() const { return GetParam() == Wiring::kDirect; }
  void StartBrokerIfWired(const BrokerOptions& options = {});
  Bus PublisherBus(const BusOptions& options = {});
  Bus SubscriberBus(const std::string& endpoint, const BusOptions& options = {});
  Bus SubscriberBus() { return SubscriberBus(endpoint_); }
  std::vector<std::string> PublisherPeer(int high_water_mark = BusOptions().high_water_mark) const;
  std::vector<std::string> SubscriberPeer(int high_water_mark = BusOptions().high_water_mark) const;
};

#define MB_TEST_IN_BOTH_WIRINGS(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(Wiring::kDirect, Wiring::kBroker))

// Arguments for a Peer. `role` is "publish" or "subscribe".
std::vector<std::string> BrokerClient(const std::string& role, const std::string& endpoint);

testing::AssertionResult Mentions(const absl::Status& status, std::string_view word);

}  // namespace mirrorbus::test
