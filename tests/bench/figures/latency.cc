// Median latency of one-entity commits at 1 kHz, ours through the broker over raw through a proxy.
// It runs from before the edit to the subscriber's callback.
#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

Result Latency(const Effort& effort) {
  const auto run = [&](const System& system) {
    return Run({.system = system,
                .wiring = Wiring::kRelayed,
                .shape = {.moves = 1, .churn = 0},
                .duration = effort.duration,
                .period = std::chrono::milliseconds(1)});
  };
  size_t message_bytes = 0;
  const auto ours = [&] {
    const Outcome outcome = run(Ours());
    message_bytes = static_cast<size_t>(outcome.frame_bytes / outcome.ticks);
    return 1e6 * outcome.median_latency_seconds;
  };
  const auto raw = [&] { return 1e6 * run(Raw(message_bytes)).median_latency_seconds; };
  const std::vector<double> times = Medians(effort.rounds, {ours, raw});
  return {times[0] / times[1], absl::StrFormat("ours %.0f us, raw %.0f, with %d bytes a message",
                                               times[0], times[1], message_bytes)};
}

const Figure kLatency("latency_vs_raw", {Target::kAtMost, 1.2}, Latency);

}  // namespace
}  // namespace mirrorbus::bench
