#include "lib/session/direct/publisher_links.h"

#include <algorithm>

namespace mirrorbus::client {

PublisherLinks::LinkToPublisher* PublisherLinks::Find(uint64_t id) {
  const auto found = publishers_.find(id);
  return found == publishers_.end() ? nullptr : &found->second;
}

PublisherLinks::LinkToPublisher* PublisherLinks::Add(uint64_t id, wire::Time now) {
  if (publishers_.size() >= kMaxLinks) {
    ++replicas_.link_stats.links_refused;
    return nullptr;
  }
  LinkToPublisher publisher{.link = {reply_id_, heartbeat_, outlet_, "", replicas_, now, id},
                            .last_heard = now};
  return &publishers_.emplace(id, std::move(publisher)).first->second;
}

bool PublisherLinks::AnyNarrow(wire::Time since) const {
  return std::ranges::any_of(publishers_, [since](const auto& entry) {
    return entry.second.last_heard >= since && entry.second.link.peer_is_narrow();
  });
}

void PublisherLinks::Flush(wire::Time now) {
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

wire::Time PublisherLinks::Deadline() const {
  wire::Time deadline = wire::kNever;
  for (const auto& [id, publisher] : publishers_)
    deadline = std::min(deadline, publisher.link.Deadline(!publisher.acks.empty()));
  return deadline;
}

}  // namespace mirrorbus::client
