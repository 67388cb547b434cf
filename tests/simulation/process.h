// A simulated process with one bus.
#pragma once

#include "lib/client/access.h"
#include "tests/simulation/net.h"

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
