#include "brokers/maps/host_bus.h"

#include <random>

#include "lib/client/access.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

// A topic whose publisher has failed, as on a full disk, is tried again after about this long.
constexpr Duration kHostRetryInterval = std::chrono::seconds(1);

}  // namespace

class HostBus::MemoryNetwork final : public transport::Network {
 public:
  MemoryNetwork(std::function<int64_t()> wall_micros, uint64_t seed, wire::Time start)
      : now(start), wall_micros_(std::move(wall_micros)), random_(seed) {}

  wire::Time Now() override { return now; }
  int64_t WallMicros() override { return wall_micros_(); }
  uint64_t Random() override { return random_(); }
  absl::Status Open(transport::Role) override { return absl::OkStatus(); }
  void Reconnect() override {}
  void Subscribe(std::string_view, bool) override {}
  bool Send(const wire::Message& message) override {
    outbox.push_back({{message.envelope.begin(), message.envelope.end()}, message.piece});
    return true;
  }
  bool Receive(wire::Message& message) override {
    if (inbox.empty()) return false;
    held_ = std::move(inbox.front());
    inbox.pop_front();
    message = {.envelope = held_.envelope, .piece = std::move(held_.piece)};
    return true;
  }
  bool Readable() override { return !inbox.empty(); }
  transport::Events Wait(wire::Time) override { return {.failure = failure}; }
  void Wake() override {}
  int fd() const override { return -1; }
  std::string endpoint() const override { return "the broker itself"; }

  wire::Time now;
  // The link's windows bound these.
  std::deque<Packet> inbox;
  std::deque<Packet> outbox;
  absl::Status failure;

 private:
  const std::function<int64_t()> wall_micros_;
  std::mt19937_64 random_;
  Packet held_;
};

HostBus::HostBus(const BrokerOptions& options, bool durable, std::function<int64_t()> wall_micros,
                 uint64_t seed, wire::Time now)
    : options_(options), durable_(durable) {
  auto network = std::make_unique<MemoryNetwork>(std::move(wall_micros), seed, now);
  network_ = network.get();
  // Time stands still while it runs, so it must never wait.
  bus_ = detail::Access::OnNetwork(std::move(network), /*via_broker=*/true,
                                   {.timeout = std::chrono::hours(24), .linger = Duration::zero()})
             .value();
}

// Commits that were not stored were never shown either, so its publishers have no loss to report.
HostBus::~HostBus() {
  network_->failure = absl::CancelledError("the broker is stopping");
  network_->now += std::chrono::seconds(1);
  bus_->Poll();
}

absl::Status HostBus::Open(const std::string& topic, wire::Time now) {
  network_->now = now;
  deadline_ = {};
  // The publisher continues from the state that the broker holds. It commits by itself: first when
  // that state has arrived, then once for each Poll in which anything changed.
  const PublishOptions hosting = {.take_over = true,
                                  .durable = durable_,
                                  .authority = true,
                                  .grace = std::chrono::minutes(1),
                                  .maps = true,
                                  .auto_commit = true,
                                  .remember = options_.remember,
                                  .max_remembered = options_.max_remembered};
  MB_ASSIGN_OR_RETURN(Publisher publisher, bus_->Publish<>(topic, hosting));
  // A commit that the broker refused for its limits would stop the topic for everyone.
  const Limits& limits = options_.limits;
  detail::Access::LimitMaps(publisher,
                            {limits.topic_entities, limits.topic_bytes, limits.value_bytes});
  topics_.emplace(topic, std::move(publisher));
  return absl::OkStatus();
}

void HostBus::Close(const std::string& topic) {
  closing_.push_back(std::move(topics_.extract(topic).mapped()));
  deadline_ = {};
}

void HostBus::Deliver(Packet packet) {
  network_->inbox.push_back(std::move(packet));
  deadline_ = {};
}

std::deque<HostBus::Packet> HostBus::Poll(wire::Time now) {
  network_->now = now;
  bus_->Poll();
  std::erase_if(closing_, [](const Publisher& publisher) {
    return publisher.state() == PublisherState::kFailed || publisher.unacked_commits() == 0;
  });
  if (now >= next_sweep_) {
    next_sweep_ = now + kHostRetryInterval;
    std::erase_if(
        topics_, [](const auto& topic) { return topic.second.state() == PublisherState::kFailed; });
  }
  deadline_ = std::min(bus_->NextDeadline(), topics_.empty() ? wire::kNever : next_sweep_);
  return std::exchange(network_->outbox, {});
}

}  // namespace mirrorbus::broker
