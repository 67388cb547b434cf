// A simulated process with one bus.
#pragma once

#include "lib/client/access.h"
#include "tests/simulation/network/net.h"

namespace mirrorbus::sim {

inline constexpr char kTopic[] = "world";

class Process {
 public:
  Process(Net& net, bool via_broker) : Process(net, via_broker, std::make_unique<Port>(net)) {}

  Port& port() { return port_; }
  bool paused() const { return net_.now() < paused_until; }
  void Kill(bool closed) {
    port_.Kill(closed);
    bus_.Poll();
  }

  Time paused_until;

 protected:
  // Polls only when the bus says that there is something to do, which tests that too.
  bool Poll() {
    if (paused() || (!port_.has_input() && bus_.NextDeadline() > net_.now())) return false;
    bus_.Poll();
    return true;
  }

  uint64_t StoredTick() const { return net_.disk ? net_.disk->TickOf(kTopic) : 0; }

  // Whether the run's publisher of this number, from 1, has failed for a good reason. A dead
  // predecessor that was on standby gets the topic if this one's link drops before its own.
  bool Excused(const Publisher& publisher, int number) const {
    if (publisher.state() != PublisherState::kFailed) return false;
    const absl::Status cause = publisher.status();
    // A relay can hold up a dead predecessor's first claim until after this one's.
    if (absl::IsAborted(cause)) return number > (net_.entrance ? 1 : 2);
    // A write that failed, and turns up after a restart, leaves its successor not descended.
    return net_.disk && net_.disk->failures() != 0 &&
           (absl::IsResourceExhausted(cause) || absl::IsFailedPrecondition(cause));
  }

  static void RequireUnrefused(const Publisher& publisher) {
    if (publisher.state() != PublisherState::kFailed) return;
    throw std::runtime_error("the only live publisher is never refused; but " +
                             publisher.status().ToString());
  }

  Net& net_;
  Port& port_;
  Bus bus_;

 private:
  Process(Net& net, bool via_broker, std::unique_ptr<Port> port)
      : net_(net),
        port_(*port),
        bus_(detail::Access::OnNetwork(std::move(port), via_broker, {.linger = {}}).value()) {}
};

}  // namespace mirrorbus::sim
