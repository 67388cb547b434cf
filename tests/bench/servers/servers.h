// The swarm on general-purpose middleware. Each throws Skipped if it is not installed.
#pragma once

#include <poll.h>

#include "tests/bench/system.h"

namespace mirrorbus::bench {

// A hash holds the state, and PUBLISH tells subscribers: for each entity, or once for a whole tick.
System RedisByEntity();
System RedisByTick();
// A JetStream key-value bucket in memory, with a key for each entity.
System NatsKeyValue();
// A reliable, transient-local topic, with an instance for each entity. It has no relay.
System CycloneDds();

// For a publisher whose library or server looks after subscribers.
class UnattendedSource : public Source {
 public:
  void Serve(int wake_fd, std::chrono::milliseconds timeout) final {
    pollfd watched = {wake_fd, POLLIN};
    poll(&watched, 1, static_cast<int>(timeout.count()));
  }
};

}  // namespace mirrorbus::bench
