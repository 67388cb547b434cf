// The replicas that share a link. Only those with something to do cost anything.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "lib/sync/receive/replica.h"
#include "mirrorbus/link_stats.h"

namespace mirrorbus::sync {

class ReplicaSet {
 public:
  // The rolling rehash reads this much, over all replicas, at this interval.
  static constexpr size_t kScrubBytes = size_t{1} << 20;
  static constexpr Duration kScrubInterval = std::chrono::milliseconds(100);

  // A replica stays alive through its own callbacks, which may add and remove replicas.
  void Add(uint32_t channel, std::shared_ptr<Replica> replica);
  void Remove(uint32_t channel);
  // The replica, or null. The next Step will attend to it.
  Replica* Wake(uint32_t channel);

  void Step(Time now);
  Time Deadline() const;

  // For the link to send, and clear. There is one ack at most for each channel.
  std::vector<std::pair<uint32_t, Request>> requests;
  std::map<uint32_t, Position> acks;
  // Of the link that brings their frames. It is kept here since they outlive each session.
  LinkStats link_stats;

 private:
  struct Entry {
    std::shared_ptr<Replica> replica;
    bool awake = false;
    bool timed = false;
  };
  void Scrub(Time now);

  std::map<uint32_t, Entry> entries_;
  std::vector<uint32_t> awake_;
  std::vector<uint32_t> stepping_;
  std::vector<uint32_t> timed_;  // Those that wait for a deadline.
  Time next_timer_ = kNever;
  Time next_scrub_;
  uint32_t scrub_channel_ = 0;
};

}  // namespace mirrorbus::sync
