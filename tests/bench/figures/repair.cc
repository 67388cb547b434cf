// TCP payload to repair one damaged entity in 100,000, over that of a join, in the wiring that does
// worse. Both directions count, and so does all traffic while the damage goes unnoticed.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "swarm_mirrorbus.h"
#include "tests/bench/figure.h"
#include "tests/bench/systems/ours.h"
#include "tests/bench/trial.h"
#include "tests/support/row_memory.h"

namespace mirrorbus::bench {
namespace {

constexpr uint32_t kEntities = 100'000;

void DamageAndAwaitRepair(Sink& sink) {
  Mirror& mirror = dynamic_cast<MirrorSink&>(sink).mirror();
  const auto& drones = mirror.Collection<swarm::Drone>();
  const uint32_t key = kEntities / 3;
  const uint16_t hp = drones.Find(key).value().hp();
  const auto field = static_cast<size_t>(swarm::mb::DroneField::hp);
  *MemoryOf(drones.Find(key).value(), field) ^= 1;

  const auto repaired = [&] {
    const auto drone = drones.Find(key);
    return mirror.state() == MirrorState::kVerified && drone && drone->hp() == hp;
  };
  while (!repaired()) sink.Poll(std::chrono::milliseconds(1));
}

Result Repair(const Effort&) {
  const auto run = [](Wiring wiring) {
    return Run({.system = Ours(),
                .wiring = wiring,
                .shape = {kEntities},
                .count_bytes = true,
                .probe = DamageAndAwaitRepair});
  };
  const Outcome direct = run(Wiring::kDirect);
  const Outcome brokered = run(Wiring::kRelayed);
  return {
      std::max(direct.probe_bytes / direct.join_bytes, brokered.probe_bytes / brokered.join_bytes),
      absl::StrFormat("direct %.0f bytes over %.0f, broker %.0f over %.0f", direct.probe_bytes,
                      direct.join_bytes, brokered.probe_bytes, brokered.join_bytes)};
}

const Figure kRepair("repair_vs_baseline", {Target::kAtMost, 0.01}, Repair);

}  // namespace
}  // namespace mirrorbus::bench
