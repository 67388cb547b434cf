// CPU a tick in all processes for the same 1,000 changes, with 100,000 entities over 10,000, in the
// wiring that scales worse.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

Result Scale(const Effort& effort) {
  const auto microseconds = [&](Wiring wiring, uint32_t entities) {
    return [=] {
      const Outcome outcome = Run({.system = Ours(),
                                   .wiring = wiring,
                                   .shape = {entities},
                                   .duration = effort.duration / 2,
                                   .discount_workload = true});
      return 1e6 * outcome.cpu_seconds / outcome.own_frames;
    };
  };
  const std::vector<double> cpu =
      Medians(effort.rounds,
              {microseconds(Wiring::kDirect, 100'000), microseconds(Wiring::kDirect, 10'000),
               microseconds(Wiring::kRelayed, 100'000), microseconds(Wiring::kRelayed, 10'000)});
  return {std::max(cpu[0] / cpu[1], cpu[2] / cpu[3]),
          absl::StrFormat("direct %.0f us over %.0f, broker %.0f over %.0f", cpu[0], cpu[1], cpu[2],
                          cpu[3])};
}

const Figure kScale("scale_10x", {Target::kAtMost, 2.0}, Scale);

}  // namespace
}  // namespace mirrorbus::bench
