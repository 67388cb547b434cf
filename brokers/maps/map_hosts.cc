#include "brokers/maps/map_hosts.h"

#include <algorithm>
#include <utility>

#include "brokers/common/host_route.h"

namespace mirrorbus::broker {

absl::Status MapHosts::Open(const std::string& topic, bool large, wire::Time now) {
  if (!large) return shared_.Open(topic, now);
  const std::string& route = routes_[topic] = HostRoute(++last_dedicated_);
  DedicatedHost& host =
      dedicated_.try_emplace(route, context_, durable_, random_(), now).first->second;
  absl::Status opened = host.Open(topic, context_.wall_micros(), now);
  if (!opened.ok()) Close(topic);
  return opened;
}

void MapHosts::Close(const std::string& topic) {
  if (Shares(topic)) return shared_.Close(topic);
  dedicated_.erase(routes_.extract(topic).mapped());
}

bool MapHosts::Send(const wire::Message& message) {
  Packet packet{{message.envelope.begin(), message.envelope.end()}, message.piece};
  if (message.route.empty()) {
    shared_.Deliver(std::move(packet));
    return true;
  }
  const auto dedicated = dedicated_.find(message.route);
  if (dedicated != dedicated_.end()) dedicated->second.Deliver(std::move(packet));
  return dedicated != dedicated_.end();
}

std::deque<MapHosts::Packet> MapHosts::Poll(wire::Time now) {
  std::deque<Packet> packets = now >= shared_.Deadline() ? shared_.Poll(now) : std::deque<Packet>();
  for (auto it = routes_.begin(); it != routes_.end();) {
    const auto& [topic, route] = *it++;
    DedicatedHost& host = dedicated_.at(route);
    if (now < host.Deadline()) continue;
    for (Packet& packet : host.Poll(context_.wall_micros(), now)) {
      packet.route = route;
      packets.push_back(std::move(packet));
    }
    if (host.failed()) Close(std::string(topic));
  }
  return packets;
}

wire::Time MapHosts::Deadline() const {
  wire::Time due = shared_.Deadline();
  for (const auto& [route, host] : dedicated_) due = std::min(due, host.Deadline());
  return due;
}

}  // namespace mirrorbus::broker
