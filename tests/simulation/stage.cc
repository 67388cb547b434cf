#include "tests/simulation/stage.h"

namespace mirrorbus::sim {

Stage::Stage(const Scenario& scenario, Tally& tally)
    : layout_(scenario.layout),
      tally_(tally),
      dice_(scenario.seed),
      net_(dice_, scenario.steady_loss ? 1000 : dice_.Pick({10, 1000})) {
  if (scenario.steady_loss) {
    net_.faults.loss = *scenario.steady_loss;
    return;
  }
  net_.faults = {dice_.Pick({0, 2, 10, 30}), dice_.Pick({0, 10}), dice_.Pick({0, 0, 30, 150})};
  if (dice_.Percent(25)) {
    net_.faults.path = {.rate = dice_.Pick({8e3, 1e5, 1e7}),
                        .round_trip = std::chrono::milliseconds(dice_.Pick({20, 300})),
                        .buffer_bytes = dice_.Pick<size_t>({4096, SIZE_MAX})};
  }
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

void Stage::StartBrokers(bool direct) {
  if (layout_ == Layout::kPlain) {
    if (!direct) StartBroker(0);
    return;
  }
  if (dice_.Percent(50)) broker_options_.unload_after = std::chrono::milliseconds(100);
  if (layout_ == Layout::kCluster) {
    homes_.emplace(net_, dice_);
  } else if (direct) {
    upstreams_ = {"", kDirectEndpoint, dice_.Pick<const char*>({kDirectEndpoint, "1"})};
  } else {
    upstreams_ = {"", "0", dice_.Pick({"0", "1", "1,0"})};
  }
  net_.entrance = [this, direct] {
    return direct || dice_.Percent(70) ? dice_.Pick({"1", "2", "1,2", "2,1"})
                                       : dice_.Pick({"0", "0,1", "2,0"});
  };
  for (size_t number = direct ? 1 : 0; number < kBrokers; ++number) StartBroker(number);
}

void Stage::StartBroker(size_t number) {
  BrokerOptions options = broker_options_;
  options.upstream = upstreams_[number];
  net_.StartBroker(options, number, homes_ ? std::optional(homes_->Join(number)) : std::nullopt);
}

void Stage::Advance(Duration step) {
  net_.Advance(step);
  if (net_.disk && net_.now() >= disk_returns_) net_.disk->health = Disk::Health::kSound;
  for (size_t number = 0; number < kBrokers; ++number) {
    if (net_.now() >= broker_returns_[number]) {
      broker_returns_[number] = wire::kNever;
      StartBroker(number);
    }
    const broker::Hub* hub = net_.hub(number);
    if (hub == nullptr) continue;
    Require(hub->stats().divergences == 0, "a broker never diverges");
    Require(!absl::IsDataLoss(hub->health()), "what a broker stored, it can load");
  }
  if (homes_) homes_->Tell();
}

void Stage::Crash(size_t number) {
  tally_.crashes_before_sync += net_.syncing(number) ? 1 : 0;
  tally_.crashes_after_sync += net_.synced_unheard(number) ? 1 : 0;
  net_.KillBroker(dice_.Percent(70), number);
  broker_returns_[number] = net_.now() + dice_.Millis(500);
  if (homes_ && homes_->home() == number) homes_->Move();
}

void Stage::CrashBroker() { Crash(homes_ ? homes_->home() : 0); }

void Stage::DisturbLayout() {
  if (homes_ && dice_.Percent(60)) {
    ++tally_.home_changes;
    return homes_->Move();
  }
  ++tally_.relay_faults;
  const size_t number = 1 + dice_.Below(kBrokers - 1);
  if (dice_.Percent(60)) return Crash(number);
  net_.Isolate(number, net_.now() + dice_.Millis(dice_.Pick({100, 1000, 4000})));
}

void Stage::BreakDisk() {
  net_.disk->health = dice_.Pick({Disk::Health::kFull, Disk::Health::kSyncFails});
  disk_returns_ = net_.now() + dice_.Millis(500);
}

}  // namespace mirrorbus::sim
