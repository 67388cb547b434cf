// A direct subscriber's link to each publisher that it hears. Behind a proxy there can be many.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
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

  LinkToPublisher* Find(uint64_t id);
  // Null, and counted, once there are kMaxLinks.
  LinkToPublisher* Add(uint64_t id, wire::Time now);
  // Whether a publisher heard since this time says that its link to here is narrow.
  bool AnyNarrow(wire::Time since) const;

  // Sends each publisher its acks and requests. The replicas' own must have been moved to these.
  void Flush(wire::Time now);
  wire::Time Deadline() const;

 private:
  const uint64_t reply_id_;
  const Duration heartbeat_;
  wire::MessageSink& outlet_;
  sync::ReplicaSet& replicas_;
  std::map<uint64_t, LinkToPublisher> publishers_;
};

}  // namespace mirrorbus::client
