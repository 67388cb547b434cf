// TCP payload that reaches one subscriber for each tick, in the wiring that needs more.
#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

template <System (*kSystem)()>
Result BytesPerTick(const Effort& effort) {
  const auto run = [&](const System& system, Wiring wiring) {
    // One tick at a time, since conflation would save bytes.
    const Outcome outcome = Run({.system = system,
                                 .wiring = wiring,
                                 .duration = effort.duration,
                                 .lead = 1,
                                 .count_bytes = true});
    if (outcome.own_frames != outcome.ticks) throw std::runtime_error("ticks were conflated");
    return std::pair(outcome.bytes_in / outcome.ticks, outcome.bytes_out / outcome.ticks);
  };
  const double direct = run(kSystem(), Wiring::kDirect).first;
  const auto [brokered, acks] = run(kSystem(), Wiring::kRelayed);
  const double peer = run(HandRolled(), Wiring::kDirect).first;
  return {std::max(direct, brokered),
          absl::StrFormat("direct %.0f, broker %.0f (and %.0f back), hand-rolled lossless %.0f",
                          direct, brokered, acks, peer)};
}

const Figure kLossless("bytes_per_tick", {Target::kAtMost, 9'000}, BytesPerTick<Ours>);
const Figure kQuantised("bytes_per_tick_quantised", {Target::kAtMost, 3'600},
                        BytesPerTick<OursQuantised>);

}  // namespace
}  // namespace mirrorbus::bench
