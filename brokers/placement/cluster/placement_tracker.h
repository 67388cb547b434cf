// One broker's picture of the cluster: which topics it needs a home for, which it should give up,
// and what its hub has yet to hear. It has no socket, thread or clock.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "brokers/placement/cluster/cluster_update.h"
#include "brokers/placement/cluster/registry/registry.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::cluster {

class PlacementTracker {
 public:
  // A topic that another broker placed here is given up if nobody asks for it within `linger`.
  PlacementTracker(uint64_t broker, std::string endpoint, Duration linger)
      : broker_(broker), endpoint_(std::move(endpoint)), linger_(linger) {}

  void Locate(const std::string& topic);
  void Forget(const std::string& topic);

  // These two lists are in order of name, so that brokers take their locks in one order.
  std::vector<std::string> ToClaim(size_t most) const;
  std::vector<std::string> ToRelease(size_t most, wire::Time now) const;
  bool asking() const { return !asking_.empty(); }
  // The highest fence of any tenure of a topic that this broker has seen.
  uint64_t highest_fence() const { return highest_fence_; }

  void OnReleased(const std::vector<std::string>& topics);
  // `claimed` says that this round has claimed the topic. So if its home is here, it has a new
  // fence, and the row's record was read after that.
  void OnRow(const PlacementRow& row, bool claimed, wire::Time now);
  // All the stored topics after `after`: up to the last of them, or to the end if `last_page`.
  void OnPage(const std::string& after, const std::vector<storage::TopicRecord>& page,
              bool last_page);
  // Changes may have been missed, so it asks again for the homes that are elsewhere. If this broker
  // was `expelled`, it has also lost the topics that were here.
  void Resynchronise(bool expelled);
  // The ids of the cluster's brokers. It asks again for the homes that were at any other: a
  // database that has gone back to an earlier state may have had no row to announce when that one
  // left.
  void OnBrokers(std::set<uint64_t> brokers);

  ClusterUpdate update;

 private:
  struct Place {
    broker::HomeKind kind = broker::HomeKind::kUnknown;
    uint64_t broker = 0;
    uint64_t fence = 0;
  };

  void ClearHome(const std::string& topic, Place& place);

  const uint64_t broker_;
  const std::string endpoint_;
  const Duration linger_;
  std::map<std::string, Place> places_;         // The hub's topics.
  std::set<std::string> asking_;                // Those of them that need a home.
  std::map<std::string, wire::Time> unwanted_;  // Topics to give up, and when.
  std::set<std::string> stored_;
  std::set<uint64_t> brokers_;
  uint64_t highest_fence_ = 0;
};

}  // namespace mirrorbus::cluster
