// How cost grows with entities and with subscribers, through the broker and in all processes.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

// For each size, the outcome of the round with the median cost.
std::vector<Outcome> RunEach(const std::vector<Trial>& trials, const Effort& effort) {
  std::vector<Outcome> medians;
  for (const Trial& trial : trials) {
    std::vector<Outcome> rounds(std::max(effort.rounds - 4, 1));
    std::ranges::generate(rounds, [&trial] { return Run(trial); });
    std::ranges::sort(rounds, {}, [](const Outcome& o) { return o.cpu_seconds / o.own_frames; });
    medians.push_back(rounds[rounds.size() / 2]);
  }
  return medians;
}

Trial Relayed(uint32_t entities, size_t subscribers, const Effort& effort) {
  return {.system = Ours(),
          .wiring = Wiring::kRelayed,
          .shape = {entities},
          .subscribers = subscribers,
          .duration = effort.duration,
          .discount_workload = true};
}

// CPU a tick for the same changes, with 1,000,000 entities over 100,000.
Result GrowthInEntities(const Effort& effort) {
  const std::vector<Trial> trials = {Relayed(10'000, 1, effort), Relayed(100'000, 1, effort),
                                     Relayed(1'000'000, 1, effort)};
  std::vector<double> cpu;
  std::string detail;
  for (const Outcome& outcome : RunEach(trials, effort)) {
    const uint32_t entities = trials[cpu.size()].shape.entities;
    cpu.push_back(1e6 * outcome.cpu_seconds / outcome.own_frames);
    absl::StrAppendFormat(&detail, "%d: %.0f us a tick, joined in %.1f ms; ", entities, cpu.back(),
                          1e3 * outcome.join_seconds);
  }
  return {cpu[2] / cpu[1], detail};
}

// CPU for each frame that a subscriber gets, with 1,000 of them over 200. The mirrors of a few
// fit in the processor's cache together, and those of either crowd do not.
Result GrowthInSubscribers(const Effort& effort) {
  const std::vector<Trial> trials = {Relayed(10'000, 1, effort), Relayed(10'000, 16, effort),
                                     Relayed(10'000, 200, effort), Relayed(10'000, 1000, effort)};
  std::vector<double> cpu;
  std::string detail;
  for (const Outcome& outcome : RunEach(trials, effort)) {
    const size_t subscribers = trials[cpu.size()].subscribers;
    const double frames = outcome.own_frames * static_cast<double>(subscribers);
    cpu.push_back(1e6 * outcome.cpu_seconds / frames);
    absl::StrAppendFormat(&detail, "%d: %.1f ticks/s, %.0f us a frame, %.0f of them the broker's",
                          subscribers, outcome.own_frames / outcome.seconds, cpu.back(),
                          1e6 * outcome.relay_cpu_seconds / frames);
    // Only the ticks that reach the slowest subscriber as frames of their own count above.
    absl::StrAppendFormat(&detail, " (%.0f of %.0f ticks count, in %.1f s; %.0f us for each); ",
                          outcome.own_frames, outcome.ticks, outcome.seconds,
                          cpu.back() * outcome.own_frames / outcome.ticks);
  }
  return {cpu[3] / cpu[2], detail};
}

const Figure kGrowthInEntities("growth_in_entities", {Target::kAtMost, 2.0}, GrowthInEntities);
const Figure kSubscribers("growth_in_subscribers", {Target::kAtMost, 2.0}, GrowthInSubscribers);

}  // namespace
}  // namespace mirrorbus::bench
