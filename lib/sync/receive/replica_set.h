// The replicas that share a link. Only those with something to do cost anything.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "lib/sync/receive/replica.h"
#include "mirrorbus/link_stats.h"

namespace mirrorbus::sync {

class ReplicaSet {
 public:
  // The rolling rehash reads this much, over all replicas, every kScrubInterval.
  static constexpr size_t kScrubBytes = size_t{1} << 20;

  // A replica stays alive through its own callbacks, which may add and remove replicas.
  void Add(uint32_t channel, std::shared_ptr<Replica> replica);
  void Remove(uint32_t channel);
  // Schedules the channel's replica for the next Step, and returns it. Null if there is none.
  Replica* Wake(uint32_t channel);

  void Step(Time now);
  Time Deadline() const;
  // Repacks the stores that need it. That moves rows, so call it only where none is in use.
  void Repack();

  // The link sends these and then clears them. Each channel has one ack at most.
  std::vector<std::pair<uint32_t, Request>> requests;
  std::map<uint32_t, Position> acks;
  // The link's figures. They are kept here because replicas outlive each link.
  LinkStats link_stats;

 private:
  struct ScheduledReplica {
    std::shared_ptr<Replica> replica;
    bool awake = false;
    bool timed = false;
  };
  void Scrub(Time now);

  std::map<uint32_t, ScheduledReplica> entries_;
  std::vector<uint32_t> awake_;
  std::vector<uint32_t> stepping_;
  std::vector<uint32_t> timed_;  // The channels that wait for a deadline.
  std::set<uint32_t> to_repack_;
  Time next_timer_ = kNever;
  Time next_scrub_;
  uint32_t scrub_channel_ = 0;
};

}  // namespace mirrorbus::sync
