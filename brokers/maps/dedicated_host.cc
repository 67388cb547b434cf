#include "brokers/maps/dedicated_host.h"

#include <utility>

namespace mirrorbus::broker {
namespace {

// One step can make a whole window of frames, and the broker applies each as it takes it. So this
// takes packets only up to the first with a piece of a frame.
std::deque<HostBus::Packet> TakeSome(std::deque<HostBus::Packet>& packets) {
  std::deque<HostBus::Packet> some;
  while (!packets.empty() && (some.empty() || some.back().piece.size() == 0)) {
    some.push_back(std::move(packets.front()));
    packets.pop_front();
  }
  return some;
}

}  // namespace

struct DedicatedHost::Shared {
  Shared(BrokerOptions given, bool durable, uint64_t seed, wire::Time now)
      : options(std::move(given)),
        bus(
            options, durable, [this] { return wall_micros; }, seed, now) {}

  const BrokerOptions options;  // A copy, since the bus may be freed after the hub.
  std::string topic;
  int64_t wall_micros = 0;
  HostBus bus;
  std::deque<HostBus::Packet> outbox;
};

DedicatedHost::DedicatedHost(BrokerContext& context, bool durable, uint64_t seed, wire::Time now)
    : offloader_(context.offloaders.Make({})),
      shared_(std::make_shared<Shared>(context.options, durable, seed, now)) {}

// A step that is under way holds the bus too, and whichever of the two tasks ends last frees it.
DedicatedHost::~DedicatedHost() { offloader_->Discard(std::move(shared_), SIZE_MAX); }

absl::Status DedicatedHost::Open(const std::string& topic, int64_t wall_micros, wire::Time now) {
  shared_->topic = topic;
  shared_->wall_micros = wall_micros;
  return shared_->bus.Open(topic, now);
}

std::deque<HostBus::Packet> DedicatedHost::Poll(int64_t wall_micros, wire::Time now) {
  if (offloader_->busy()) return {};
  failed_ = !shared_->bus.Has(shared_->topic);
  // The hub's answers to these are worth waiting for, so that one step takes them too.
  if (!shared_->outbox.empty()) return TakeSome(shared_->outbox);
  if (failed_ || now < Deadline()) return {};
  shared_->wall_micros = wall_micros;
  for (HostBus::Packet& packet : std::exchange(inbox_, {})) shared_->bus.Deliver(std::move(packet));
  offloader_->Start(
      this, [shared = shared_, now] { shared->outbox = shared->bus.Poll(now); }, [] {});
  return {};
}

wire::Time DedicatedHost::Deadline() const {
  if (offloader_->busy() || failed_) return wire::kNever;
  const bool has_work =
      !inbox_.empty() || !shared_->outbox.empty() || !shared_->bus.Has(shared_->topic);
  return has_work ? wire::Time() : shared_->bus.Deadline();
}

}  // namespace mirrorbus::broker
