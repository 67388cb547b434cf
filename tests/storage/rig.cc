#include "tests/storage/rig.h"

#include "brokers/maps/map_hosts.h"
#include "lib/client/access.h"

namespace mirrorbus::test {

class Rig::Port final : public transport::Network {
 public:
  explicit Port(Rig& rig) : rig_(rig), route_(std::to_string(rig.random_())) {
    rig_.ports_[route_] = this;
  }
  ~Port() override { rig_.ports_.erase(route_); }

  wire::Time Now() override { return rig_.now_; }
  int64_t WallMicros() override { return rig_.now_.time_since_epoch().count() / 1000; }
  uint64_t Random() override { return rig_.random_(); }
  absl::Status Open(transport::Role) override { return absl::OkStatus(); }
  void Reconnect() override {}
  void Subscribe(std::string_view, bool) override {}
  bool Send(const wire::Message& message) override {
    if (!cut) rig_.hub_->Receive({route_, message.envelope, message.piece}, rig_.now_);
    return true;
  }
  bool Receive(wire::Message& message) override {
    if (inbox.empty()) return false;
    held_ = std::move(inbox.front());
    inbox.pop_front();
    message = {.envelope = held_.envelope, .piece = held_.piece};
    return true;
  }
  bool Readable() override { return !inbox.empty(); }
  transport::Events Wait(wire::Time until) override {
    if (inbox.empty() && until > rig_.now_) rig_.Tick();
    return {};
  }
  void Wake() override {}
  int fd() const override { return -1; }
  std::string endpoint() const override { return route_; }

  std::deque<broker::MapHosts::Packet> inbox;
  bool cut = false;

 private:
  Rig& rig_;
  const std::string route_;
  broker::MapHosts::Packet held_;
};

absl::StatusOr<std::vector<wire::Body>> Rig::Disk::Read(const std::string& topic) {
  ++reads;
  return real->Read(topic);
}

absl::Status Rig::Disk::Commit(std::span<const storage::Write> writes) {
  for (const storage::Write& write : writes) {
    if (write.record.name == full_for) return absl::ResourceExhaustedError("the disk is full");
  }
  ++commits;
  return real->Commit(writes);
}

Rig::Rig() {
  disk_.real = Must(storage::OpenSqlite(folder_.path()));
  Restart();
}

Rig::~Rig() { buses_.clear(); }

void Rig::Restart() {
  batch_.reset();
  broker::Hub::Setup setup{.compact_bytes = compact_bytes_};
  lengthy_.clear();
  if (heavy_work_ != 0) {
    setup.executor = &executor_;
    setup.heavy_work = heavy_work_;
    setup.lengthy_batches = true;
  }
  if (has_storage_) setup.stored = Must(disk_.List());
  wire::MessageSink& outlet = *this;
  hub_ =
      std::make_unique<broker::Hub>(options_, outlet, nullptr, random_(), now_, std::move(setup));
}

Bus& Rig::Connect() {
  return buses_.emplace_back(
      Must(detail::Access::OnNetwork(std::make_unique<Port>(*this), /*via_broker=*/true, {})));
}

void Rig::Cut(const Bus& bus, bool cut) { ports_.at(bus.endpoint())->cut = cut; }

Mirror Rig::Follow(std::string_view topic, const SubscribeOptions& options) {
  return Must(Connect().Subscribe<shop::Item>(topic, options));
}

bool Rig::Send(const wire::Message& message) {
  const auto port = ports_.find(message.route);
  if (port != ports_.end() && !port->second->cut)
    port->second->inbox.push_back(
        {{message.envelope.begin(), message.envelope.end()}, message.piece});
  return port != ports_.end();
}

void Rig::RunLengthyBatch() {
  lengthy_.front().Run(disk_);
  hub_->Finish(std::move(lengthy_.front()), now_);
  lengthy_.pop_front();
}

void Rig::Tick() {
  now_ += tick_;
  while (!hold_heavy_ && executor_.waiting() != 0) executor_.Run();
  while (!hold_heavy_ && !lengthy_.empty()) RunLengthyBatch();
  if (batch_ && !hold_batches_) {
    batch_->Run(disk_);
    hub_->Finish(*std::exchange(batch_, std::nullopt), now_);
  }
  if (now_ >= hub_->Deadline()) hub_->OnTimer(now_);
  if (!batch_) batch_ = hub_->TakeBatch(now_);
  while (auto batch = hub_->TakeLengthyBatch()) lengthy_.push_back(*std::move(batch));
}

bool Rig::Until(const std::function<bool()>& condition) {
  for (const wire::Time end = now_ + std::chrono::minutes(3); !condition(); Tick()) {
    if (now_ >= end) return false;
    for (Bus& bus : buses_) {
      if (bus.NextDeadline() <= now_) bus.Poll();
    }
  }
  return true;
}

void Rig::Pass(Duration duration) {
  ASSERT_TRUE(Until([this, end = now_ + duration] { return now_ >= end; }));
}

testing::AssertionResult Rig::Shows(Mirror& mirror, const std::string& items) {
  if (Until([&] { return mirror.state() == MirrorState::kVerified && ItemsOf(mirror) == items; }))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it is " << ToString(mirror.state()) << " with \""
                                     << ItemsOf(mirror) << "\": " << mirror.status();
}

}  // namespace mirrorbus::test
