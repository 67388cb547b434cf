// A direct subscriber's link to each publisher that it hears. Behind a proxy there can be many.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "lib/session/direct/broadcast_choice.h"
#include "lib/sync/link/link.h"

namespace mirrorbus::client {

// A publisher is forgotten once it has been silent for sync::kTransferLife.
class PublisherLinks {
 public:
  static constexpr size_t kMaxLinks = 16384;

  struct LinkToPublisher {
    sync::Link link;
    BroadcastChoice::Lateness lateness;
    wire::Time last_heard;
    std::map<uint32_t, sync::Position> acks;  // Those that wait for its next control envelope.
    std::vector<std::pair<uint32_t, sync::Request>> requests;
  };

  PublisherLinks(uint64_t reply_id, Duration heartbeat, wire::MessageSink& outlet,
                 sync::ReplicaSet& replicas)
      : reply_id_(reply_id), heartbeat_(heartbeat), outlet_(outlet), replicas_(replicas) {}

  LinkToPublisher* Find(uint64_t id) {
    const auto found = publishers_.find(id);
    return found == publishers_.end() ? nullptr : &found->second;
  }

  // Null, and counted, once there are kMaxLinks.
  LinkToPublisher* Add(uint64_t id, wire::Time now) {
    if (publishers_.size() >= kMaxLinks) {
      ++replicas_.link_stats.links_refused;
      return nullptr;
    }
    LinkToPublisher publisher{.link = {reply_id_, heartbeat_, outlet_, "", replicas_, now, id},
                              .last_heard = now};
    return &publishers_.emplace(id, std::move(publisher)).first->second;
  }

  // Whether a publisher heard since this time says that its link to here is narrow.
  bool AnyNarrow(wire::Time since) const {
    return std::ranges::any_of(publishers_, [since](const auto& entry) {
      return entry.second.last_heard >= since && entry.second.link.peer_is_narrow();
    });
  }

  // Sends each publisher its acks and requests. The replicas' own must have been moved to these.
  void Flush(wire::Time now) {
    std::erase_if(publishers_, [now](const auto& entry) {
      return entry.second.link.broken() || now - entry.second.last_heard > sync::kTransferLife;
    });
    for (auto& [id, publisher] : publishers_) {
      replicas_.acks.swap(publisher.acks);
      replicas_.requests.swap(publisher.requests);
      publisher.link.Flush(now);
      replicas_.acks.swap(publisher.acks);
      replicas_.requests.swap(publisher.requests);
    }
  }

  wire::Time Deadline() const {
    wire::Time deadline = wire::kNever;
    for (const auto& [id, publisher] : publishers_)
      deadline = std::min(deadline, publisher.link.Deadline(!publisher.acks.empty()));
    return deadline;
  }

 private:
  const uint64_t reply_id_;
  const Duration heartbeat_;
  wire::MessageSink& outlet_;
  sync::ReplicaSet& replicas_;
  std::map<uint64_t, LinkToPublisher> publishers_;
};

}  // namespace mirrorbus::client
