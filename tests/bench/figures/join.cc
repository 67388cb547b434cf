// Time for a new subscriber to hold 100,000 entities, the hand-rolled peer's over ours. Both are
// direct, since the peer's proxy holds no state.
#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

Result Join(const Effort& effort) {
  const auto milliseconds = [](const System& system, Wiring wiring) {
    return [=] {
      return 1e3 * Run({.system = system, .wiring = wiring, .shape = {100'000}}).join_seconds;
    };
  };
  const std::vector<double> times =
      Medians(effort.rounds,
              {milliseconds(Ours(), Wiring::kDirect), milliseconds(HandRolled(), Wiring::kDirect),
               milliseconds(Ours(), Wiring::kRelayed)});
  return {times[1] / times[0],
          absl::StrFormat("ours %.1f ms, hand-rolled %.1f; ours from a broker %.1f", times[0],
                          times[1], times[2])};
}

const Figure kJoin("join_vs_handrolled", {Target::kAtLeast, 3.0}, Join);

}  // namespace
}  // namespace mirrorbus::bench
