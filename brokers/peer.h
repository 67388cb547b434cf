// A client's session, as the broker holds it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/sync/link.h"

namespace mirrorbus::broker {

using wire::Time;

class Topic;

struct Peer {
  Peer(std::string route_id, uint64_t hello_nonce, uint64_t session, Duration heartbeat,
       wire::Outlet& outlet, std::vector<Peer*>& busy_peers, Time now)
      : route(std::move(route_id)),
        nonce(hello_nonce),
        link(session, heartbeat, outlet, route, replicas, now),
        busy_list(busy_peers) {}

  // Puts it in line to be stepped and flushed.
  void Wake() {
    if (!std::exchange(busy, true)) busy_list.push_back(this);
  }
  template <class T>
  void Post(T note) {
    link.Post(wire::Note(std::move(note)));
    Wake();
  }
  void End(uint32_t channel, const absl::Status& outcome) {
    topics.erase(channel);
    Post(fb::OutcomeT{.channel = channel,
                      .code = static_cast<int>(outcome.code()),
                      .message = std::string(outcome.message())});
  }

  const std::string route;
  const uint64_t nonce;
  sync::ReplicaSet replicas;
  sync::Link link;
  std::map<uint32_t, Topic*> topics;  // By channel: those that it subscribes to or claims.
  std::map<uint32_t, std::string> watches;
  std::vector<Peer*>& busy_list;
  bool busy = false;
  Time alarm = wire::kNever;
};

// One channel of one peer.
struct Seat {
  Peer* peer = nullptr;
  uint32_t channel = 0;
  friend bool operator==(Seat, Seat) = default;
};

}  // namespace mirrorbus::broker
