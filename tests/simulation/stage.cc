#include "tests/simulation/stage.h"

#include "tests/simulation/programs/process.h"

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
  net_.heavy_work = dice_.Pick<size_t>({0, 8, 32, 128});
}

Stage::~Stage() {
  if (cluster_) {
    tally_.home_changes += cluster_->home_changes();
    tally_.expulsions += cluster_->tables.expulsions;
    tally_.fenced_writes += cluster_->tables.fenced_writes;
  }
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
    cluster_.emplace(net_, dice_);
    net_.faults.database_ms = dice_.Pick({0, 20});
    net_.faults.database_loss = dice_.Pick({0, 2});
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
  if (number == full_broker_) options.limits.connections = 2;
  net_.StartBroker(
      options, number,
      cluster_ ? std::optional(cluster_->Join(number, options.takeover)) : std::nullopt);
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
  if (cluster_) cluster_->Step();
}

void Stage::End(size_t number, bool gently, Time returns) {
  tally_.crashes_before_sync += net_.syncing(number) ? 1 : 0;
  tally_.crashes_after_sync += net_.synced_unheard(number) ? 1 : 0;
  net_.KillBroker(gently || dice_.Percent(70), number);
  if (cluster_) cluster_->OnEnded(number, gently);
  broker_returns_[number] = returns;
}

size_t Stage::Home() const { return cluster_ ? cluster_->HomeOf(kTopic).value_or(0) : 0; }

void Stage::CrashBroker() { Crash(Home()); }

void Stage::DisturbLayout() {
  if (cluster_ && dice_.Percent(60)) {
    const Time until = net_.now() + dice_.Millis(1500);
    const uint64_t choice = dice_.Below(4);
    if (choice <= 1) End(Home(), /*gently=*/true, until);
    if (choice == 2) cluster_->CutOff(Home(), until);
    if (choice == 3) net_.Pause(Home(), until);
    return;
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
