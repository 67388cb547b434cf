#include "tests/simulation/stage.h"

namespace mirrorbus::sim {

Stage::Stage(uint64_t seed, Tally& tally, std::optional<int> steady_loss)
    : tally_(tally), dice_(seed), net_(dice_, steady_loss ? 1000 : dice_.Pick({10, 1000})) {
  if (steady_loss) {
    net_.faults.loss = *steady_loss;
    return;
  }
  net_.faults = {dice_.Pick({0, 2, 10, 30}), dice_.Pick({0, 10}), dice_.Pick({0, 0, 30, 150})};
  broker_options_.history_bytes = dice_.Pick<size_t>({1 << 10, 1 << 13, 1 << 24});
}

Stage::~Stage() {
  if (!net_.disk) return;
  tally_.disk_failures += net_.disk->failures();
  tally_.compactions += net_.disk->compactions();
}

void Stage::AddDisk() {
  net_.disk.emplace();
  net_.faults.sync_ms = dice_.Pick({0, 30, 200});
  net_.compact_bytes = dice_.Pick<size_t>({1, 1 << 20});
  if (dice_.Percent(50)) broker_options_.unload_after = std::chrono::milliseconds(100);
}

void Stage::Advance() {
  net_.Advance(kStep);
  if (net_.disk && net_.now() >= disk_returns_) net_.disk->health = Disk::Health::kSound;
  if (net_.now() >= broker_returns_) {
    broker_returns_ = wire::kNever;
    net_.StartBroker(broker_options_);
  }
  const broker::Hub* hub = net_.hub();
  if (hub == nullptr) return;
  Require(hub->stats().divergences == 0, "the broker never diverges");
  Require(!absl::IsDataLoss(hub->health()), "what a broker stored, it can load");
}

void Stage::CrashBroker() {
  tally_.crashes_before_sync += net_.syncing() ? 1 : 0;
  tally_.crashes_after_sync += net_.synced_unheard() ? 1 : 0;
  net_.KillBroker(dice_.Percent(70));
  broker_returns_ = net_.now() + dice_.Millis(500);
}

void Stage::BreakDisk() {
  net_.disk->health = dice_.Pick({Disk::Health::kFull, Disk::Health::kSyncFails});
  disk_returns_ = net_.now() + dice_.Millis(500);
}

}  // namespace mirrorbus::sim
