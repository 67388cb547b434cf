#include "tests/simulation/network/link_rig.h"

#include <algorithm>

#include "lib/client/access.h"

namespace mirrorbus::sim {

LinkRig::LinkRig(Hop hop, const Path& slow, uint64_t seed)
    : dice(seed),
      path(slow),
      net(dice, 1000),
      upwards_(hop == Hop::kFromPublisher || hop == Hop::kFromRelay || hop == Hop::kClientToRelay) {
  const bool publisher_relayed = hop == Hop::kFromRelay || hop == Hop::kClientToRelay;
  const bool subscriber_relayed = hop == Hop::kToRelay || hop == Hop::kRelayToClient;
  if (hop == Hop::kToRelay || hop == Hop::kFromRelay) net.uplink_path = &path;
  if (hop != Hop::kDirect) net.StartBroker({});
  if (publisher_relayed || subscriber_relayed) net.StartBroker({.upstream = "0"}, 1);
  const auto open = [&](Port*& port, bool relayed, bool is_slow) {
    auto made = std::make_unique<Port>(net, relayed ? "1" : "0");
    port = made.get();
    if (is_slow && net.uplink_path == nullptr) port->path = &path;
    port->clock_ahead = dice.Millis(100'000'000);
    port->wall_clock_ahead = dice.Millis(100'000'000);
    return detail::Access::OnNetwork(std::move(made), hop != Hop::kDirect, {.linger = {}}).value();
  };
  publishing_ = open(publisher_port_, publisher_relayed, upwards_);
  subscribing_ = open(subscriber_port_, subscriber_relayed, !upwards_);
}

LinkRig::~LinkRig() = default;

Duration LinkRig::TimeFor(size_t bytes) const {
  return std::chrono::ceil<Duration>(
      std::chrono::duration<double>(static_cast<double>(bytes) / path.rate));
}

Publisher LinkRig::Publish(const std::string& topic, const PublishOptions& options) {
  return publishing_->Publish<::sim::Unit>(topic, options).value();
}

Mirror LinkRig::Subscribe(const std::string& topic, const SubscribeOptions& options) {
  return subscribing_->Subscribe<::sim::Unit>(topic, options).value();
}

void LinkRig::Write(Publisher& publisher, size_t entities, size_t bytes_each) {
  auto& units = publisher.Collection<::sim::Unit>();
  for (size_t i = 0; i < entities; ++i) {
    std::vector<uint8_t> noise(bytes_each);
    uint64_t bits = 0;
    for (size_t at = 0; at < bytes_each; ++at) {
      bits = at % 8 == 0 ? dice.Bits() : bits >> 8;
      noise[at] = static_cast<uint8_t>(bits);
    }
    Require(units.Put({.name = std::to_string(i), .voxels = std::move(noise)}, 1).ok(),
            "an entity can be put");
  }
  Require(publisher.Commit(committed_at_.size()).ok(), "a publisher can commit");
  committed_at_.push_back(now());
}

Duration LinkRig::TrueAge(const Mirror& mirror) const {
  return now() - committed_at_.at(mirror.last_commit().tick);
}

PublisherTime LinkRig::publishers_clock() const {
  return PublisherTime(std::chrono::microseconds(publisher_port_->WallMicros()));
}

void LinkRig::Every(Duration interval, std::function<void()> each) {
  interval_ = interval;
  each_ = std::move(each);
  next_call_ = each_ ? now() : wire::kNever;
}

void LinkRig::Step(Time until) {
  until = std::min({until, net.next_arrival(), next_call_, now() + std::chrono::milliseconds(5)});
  net.Advance(std::max(until - now(), Duration::zero()));
  if (now() >= next_call_) {
    next_call_ += interval_;
    each_();
  }
  const auto poll = [](Bus& bus, Port& port) {
    if (port.has_input() || bus.NextDeadline() <= port.Now()) bus.Poll();
  };
  if (!publisher_frozen) poll(*publishing_, *publisher_port_);
  if (now() < next_poll_) return;
  next_poll_ = now() + subscriber_polls_every;
  poll(*subscribing_, *subscriber_port_);
}

void LinkRig::Run(Duration time) {
  for (const Time end = now() + time; now() < end;) Step(end);
}

bool LinkRig::RunUntil(const std::function<bool()>& done, Duration most) {
  for (const Time end = now() + most; !done(); Step(end)) {
    if (now() >= end) return false;
  }
  return true;
}

}  // namespace mirrorbus::sim
