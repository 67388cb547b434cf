// Ticks a second, ours over the hand-rolled peer's.
#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

template <Wiring kWiring, size_t kSubscribers, System (*kSystem)() = Ours>
Result Throughput(const Effort& effort) {
  double ticks = 0;
  double conflated = 0;
  const auto run = [&](const System& system) {
    return Run({.system = system,
                .wiring = kWiring,
                .subscribers = kSubscribers,
                .duration = effort.duration});
  };
  const auto ours = [&] {
    const Outcome outcome = run(kSystem());
    ticks += outcome.ticks;
    conflated += outcome.ticks - outcome.own_frames;
    return outcome.own_frames / outcome.seconds;
  };
  const auto peer = [&] {
    const Outcome outcome = run(HandRolled());
    return outcome.own_frames / outcome.seconds;
  };
  const std::vector<double> rates =
      Medians(kSubscribers == 1 ? 2 * effort.rounds - 1 : effort.rounds, {ours, peer});
  return {rates[0] / rates[1],
          absl::StrFormat("ours %.0f ticks/s (%.1f%% conflated, not counted), hand-rolled %.0f",
                          rates[0], 100 * conflated / ticks, rates[1])};
}

template <Writing kWriting>
System Written() {
  return OursWriting(kWriting);
}

const Figure kDirect("direct_vs_handrolled", {Target::kAtLeast, 3.0},
                     Throughput<Wiring::kDirect, 1>);
const Figure kByEdit("edit_vs_handrolled", {Target::kAtLeast, 2.5},
                     Throughput<Wiring::kDirect, 1, Written<Writing::kEdit>>);
const Figure kByKey("edit_by_key_vs_handrolled", {Target::kAtLeast, 2.5},
                    Throughput<Wiring::kDirect, 1, Written<Writing::kEditByKey>>);
const Figure kListening("listener_vs_handrolled", {Target::kAtLeast, 2.0},
                        Throughput<Wiring::kDirect, 1, OursListening>);
const Figure kByPut("put_all_vs_handrolled", {Target::kAtLeast, 0.35},
                    Throughput<Wiring::kDirect, 1, Written<Writing::kPutAll>>);
const Figure kByReplacing("replace_all_vs_handrolled", {Target::kAtLeast, 0.35},
                          Throughput<Wiring::kDirect, 1, Written<Writing::kReplaceAll>>);
const Figure kBroker("broker_vs_proxy", {Target::kAtLeast, 2.2}, Throughput<Wiring::kRelayed, 1>);
const Figure kFanout("fanout_vs_proxy", {Target::kAtLeast, 4.5}, Throughput<Wiring::kRelayed, 16>);

}  // namespace
}  // namespace mirrorbus::bench
