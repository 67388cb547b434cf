// Confirmed durable increments a second, ours over Redis's, with as many in flight.
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "examples/common/processes.h"
#include "tests/bench/durable/durable.h"
#include "tests/bench/figure.h"

namespace mirrorbus::bench {
namespace {

constexpr std::chrono::milliseconds kIncrementsWarmUp{100};

double IncrementsPerSecond(const DurableSystem& system, size_t in_flight,
                           Clock::duration duration) {
  const examples::Shared<double> rate;
  RunAgainst(system, [&](uint16_t port) {
    const std::unique_ptr<Incrementers> clients = system.connect(port, in_flight);
    const auto run_for = [&clients](Clock::duration time) {
      const Clock::time_point start = Clock::now();
      const int64_t before = clients->confirmed;
      while (Clock::now() < start + time) clients->Step(true);
      return static_cast<double>(clients->confirmed - before) / Seconds(Clock::now() - start);
    };
    run_for(kIncrementsWarmUp);
    *rate = run_for(duration);
    while (clients->confirmed < clients->issued) clients->Step(false);
    if (clients->ReadCounter() != clients->confirmed)
      throw std::runtime_error("the counter differs from the increments that were confirmed");
  });
  return *rate;
}

template <size_t kInFlight>
Result DurableIncrements(const Effort& effort) {
  const DurableSystem redis = DurableRedis();
  const std::vector<double> rates =
      Medians(effort.rounds,
              {[&] { return IncrementsPerSecond(OurDurable(), kInFlight, effort.duration); },
               [&] { return IncrementsPerSecond(redis, kInFlight, effort.duration); },
               [&] { return IncrementsPerSecond(BareRouter(), kInFlight, effort.duration); }});
  return {rates[0] / rates[1],
          absl::StrFormat("ours %.0f a second, Redis %.0f, a bare ROUTER with no disk %.0f; %d "
                          "clients with %d in flight each",
                          rates[0], rates[1], rates[2], kWriters, kInFlight)};
}

// The first has as many in flight as a client of ours sends ahead, so that each side is at its
// peak. With fewer, the cost of a round trip takes over.
const Figure kDurable("durable_vs_redis", {Target::kAtLeast, 1.0}, DurableIncrements<1024>);
const Figure kDurableBy32("durable_32_vs_redis", {Target::kAtLeast, 1.0}, DurableIncrements<32>);
const Figure kDurableBy1("durable_1_vs_redis", {Target::kAtLeast, 0.4}, DurableIncrements<1>);

}  // namespace
}  // namespace mirrorbus::bench
