// Listings and reports that are under way. Each goes through the topics by name, a slice at a turn.
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "brokers/peer.h"
#include "brokers/storage/database.h"

namespace mirrorbus::broker {

struct TopicScan {
  // One slice has this many topics and rows of subscribers, or one topic.
  static constexpr size_t kRowsPerSlice = 1024;

  Seat seat;
  Asker asker;
  std::string prefix;
  // For each topic that the asker may see, which is either loaded or only a record. It returns how
  // many rows it has added beside the topic's own.
  std::function<size_t(const std::string& name, const Topic*, const storage::Record*)> visit;
  std::function<void()> finish;
  std::string next_name = prefix;
  size_t visited = 0;
};

// They take turns. A request that finds kMaxScans here is answered in one go.
class TopicScans {
 public:
  static constexpr size_t kMaxScans = 256;

  bool empty() const { return scans_.empty(); }
  bool full() const { return scans_.size() >= kMaxScans; }

  void Add(TopicScan scan) { scans_.push_back(std::move(scan)); }
  TopicScan TakeNext() {
    TopicScan scan = std::move(scans_.front());
    scans_.pop_front();
    return scan;
  }
  // With no channel, all of that peer's.
  void Cancel(const Peer& peer, std::optional<uint32_t> channel) {
    scans_.remove_if([&](const TopicScan& scan) {
      return scan.seat.peer == &peer && channel.value_or(scan.seat.channel) == scan.seat.channel;
    });
  }

 private:
  std::list<TopicScan> scans_;
};

}  // namespace mirrorbus::broker
