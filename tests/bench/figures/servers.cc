// Ticks a second with one subscriber, ours through the broker over the best general-purpose peer's.
#include "tests/bench/servers/servers.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

std::function<double()> TickRate(const System& system, const Effort& effort) {
  return [system, effort] {
    const Outcome outcome = Run({.system = system,
                                 .wiring = system.run_relay ? Wiring::kRelayed : Wiring::kDirect,
                                 .duration = effort.duration});
    return outcome.own_frames / outcome.seconds;
  };
}

// These keep and send each entity by itself, so that a client can read or follow any one.
Result AgainstServers(const Effort& effort) {
  const std::vector<double> rates =
      Medians(std::max(effort.rounds - 2, 1),
              {TickRate(Ours(), effort), TickRate(RedisByEntity(), effort),
               TickRate(NatsKeyValue(), effort), TickRate(CycloneDds(), effort)});
  return {rates[0] / std::max({rates[1], rates[2], rates[3]}),
          absl::StrFormat("ours %.0f ticks/s, Redis %.0f, NATS %.0f, Cyclone DDS %.0f", rates[0],
                          rates[1], rates[2], rates[3])};
}

Result AgainstBatchedRedis(const Effort& effort) {
  const std::vector<double> rates =
      Medians(effort.rounds, {TickRate(Ours(), effort), TickRate(RedisByTick(), effort)});
  return {rates[0] / rates[1],
          absl::StrFormat("ours %.0f ticks/s, Redis with one HSET and one PUBLISH a tick %.0f",
                          rates[0], rates[1])};
}

const Figure kServers("broker_vs_servers", {Target::kAtLeast, 15}, AgainstServers);
const Figure kBatchedRedis("broker_vs_batched_redis", {Target::kAtLeast, 15}, AgainstBatchedRedis);

}  // namespace
}  // namespace mirrorbus::bench
