// Listings and reports that are under way. Each goes through the topics by name, a slice at a turn.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "brokers/sessions/client_session.h"
#include "brokers/storage/database.h"

namespace mirrorbus::broker {

struct TopicScan {
  // One slice has this many topics and rows of subscribers, or one topic.
  static constexpr size_t kRowsPerSlice = 1024;

  Seat seat;
  Requester asker;
  std::string prefix;
  // For each topic that the asker may see, which is either loaded or only a record. It returns how
  // many rows it has added beside the topic's own.
  std::function<size_t(const std::string& name, const Topic*, const storage::Record*)> visit;
  std::function<void()> finish;
  std::string next_name = prefix;
  size_t visited = 0;
};

// They take turns. Each has a channel, so limits.channels bounds a session's.
class TopicScans {
 public:
  bool empty() const { return scans_.empty(); }
  size_t CountOf(const ClientSession& peer) const {
    const uint64_t session = peer.link.session();
    return std::distance(scans_.lower_bound({session, 0}),
                         scans_.upper_bound({session, UINT32_MAX}));
  }

  void Add(TopicScan scan) {
    const Seat::Key key = scan.seat.key();
    scans_.insert_or_assign(key, std::move(scan));
  }
  TopicScan TakeNext() {
    const auto next = scans_.upper_bound(last_);
    auto node = scans_.extract(next != scans_.end() ? next : scans_.begin());
    last_ = node.key();
    return std::move(node.mapped());
  }
  // With no channel, all of that peer's.
  void Cancel(const ClientSession& peer, std::optional<uint32_t> channel) {
    const uint64_t session = peer.link.session();
    scans_.erase(scans_.lower_bound({session, channel.value_or(0)}),
                 scans_.upper_bound({session, channel.value_or(UINT32_MAX)}));
  }

 private:
  std::map<Seat::Key, TopicScan> scans_;
  Seat::Key last_;
};

}  // namespace mirrorbus::broker
