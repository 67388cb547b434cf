// What all the parts of one broker share. The hub owns it, and it outlives them.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <string>

#include "brokers/access/policy.h"
#include "brokers/common/serving_clock.h"
#include "lib/sync/offloader.h"

namespace mirrorbus::broker {

using wire::Time;
using Logger = std::function<void(const std::string&)>;

struct BrokerContext {
  void Log(const std::string& line) const {
    if (logger) logger(line);
  }

  const BrokerOptions options;
  const uint32_t id;  // Forwarded requests carry it, so that a loop of relays shows.
  const Logger logger;
  const std::function<int64_t()> wall_micros;  // Since 1970.
  Policy policy;
  std::mt19937_64 random;
  sync::OffloaderSet offloaders;
  // The time of the hub's current call, for callbacks that are given none. Handlers take the time
  // as an argument.
  Time now;
  ServingClock clock{now};
};

}  // namespace mirrorbus::broker
