// Median latency of one-entity commits at 1 kHz, ours over a peer's in the same wiring. It runs
// from before the edit to the subscriber's callback.
#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

// Latency differs more between runs than within one, with the cores that its threads settle on. So
// the time goes to many short runs.
constexpr int kRunsPerRound = 5;

Outcome RunPaced(const System& system, Wiring wiring, const Effort& effort) {
  return Run({.system = system,
              .wiring = wiring,
              .shape = {.moves = 1, .churn = 0},
              .duration = effort.duration / kRunsPerRound,
              .period = std::chrono::milliseconds(1)});
}

template <Wiring kWiring>
Result LatencyAgainstHandRolled(const Effort& effort) {
  const auto microseconds = [&](const System& system) {
    return [=] { return 1e6 * RunPaced(system, kWiring, effort).median_latency_seconds; };
  };
  const std::vector<double> times =
      Medians(effort.rounds * kRunsPerRound, {microseconds(Ours()), microseconds(HandRolled())});
  return {times[0] / times[1],
          absl::StrFormat("ours %.0f us, hand-rolled %.0f", times[0], times[1])};
}

Result LatencyAgainstRaw(const Effort& effort) {
  const auto run = [&](const System& system) { return RunPaced(system, Wiring::kRelayed, effort); };
  size_t message_bytes = 0;
  const auto ours = [&] {
    const Outcome outcome = run(Ours());
    message_bytes = static_cast<size_t>(outcome.frame_bytes / outcome.ticks);
    return 1e6 * outcome.median_latency_seconds;
  };
  const auto raw = [&] { return 1e6 * run(Raw(message_bytes)).median_latency_seconds; };
  const std::vector<double> times = Medians(effort.rounds * kRunsPerRound, {ours, raw});
  return {times[0] / times[1], absl::StrFormat("ours %.0f us, raw %.0f, with %d bytes a message",
                                               times[0], times[1], message_bytes)};
}

const Figure kLatency("latency_vs_raw", {Target::kAtMost, 1.2}, LatencyAgainstRaw);
const Figure kDirectLatency("latency_direct", {Target::kAtMost, 1.05},
                            LatencyAgainstHandRolled<Wiring::kDirect>);
const Figure kBrokerLatency("latency_broker", {Target::kAtMost, 1.1},
                            LatencyAgainstHandRolled<Wiring::kRelayed>);

}  // namespace
}  // namespace mirrorbus::bench
