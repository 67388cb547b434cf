// How much a process's resident memory grows by mirroring 1,000,000 entities and following their
// changes, for each entity, in the wiring that needs more.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"
#include "tests/bench/trial.h"

namespace mirrorbus::bench {
namespace {

constexpr uint32_t kMirroredEntities = 1'000'000;

Result MirrorMemory(const Effort& effort) {
  const auto bytes = [&](Wiring wiring) {
    const Trial trial = {.system = Ours(),
                         .wiring = wiring,
                         .shape = {kMirroredEntities},
                         .duration = effort.duration};
    return Run(trial).resident_bytes / kMirroredEntities;
  };
  const double direct = bytes(Wiring::kDirect);
  const double brokered = bytes(Wiring::kRelayed);
  return {std::max(direct, brokered),
          absl::StrFormat("direct %.1f, broker %.1f", direct, brokered)};
}

const Figure kMirrorMemory("mirror_bytes_per_entity", {Target::kAtMost, 128}, MirrorMemory);

}  // namespace
}  // namespace mirrorbus::bench
