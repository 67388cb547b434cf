// One broker's picture of the cluster: which topics it needs a home for, which it should give up,
// and what its hub has yet to hear. It has no socket, thread or clock.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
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

  // Both are in order of name, so that brokers take their locks in one order.
  std::vector<std::string> ToClaim(size_t most) const;
  std::vector<std::string> ToRelease(size_t most, wire::Time now) const;
  bool asking() const { return !asking_.empty(); }
  // No tenure that this broker knows of has a higher one.
  uint64_t highest_fence() const { return highest_fence_; }

  void OnReleased(const std::vector<std::string>& topics);
  // `claimed` says that it has a new fence, if it is here, and that `stored` was read after that.
  void OnRow(const PlacementRow& row, bool claimed, wire::Time now);
  // All the stored topics after `after`: up to the last of them, or to the end if `last_page`.
  void OnPage(const std::string& after, const std::vector<storage::Record>& page, bool last_page);
  // News may have been missed. If `expelled`, what was here is not any more.
  void Doubt(bool expelled);

  ClusterUpdate news;

 private:
  struct Place {
    broker::Home::Kind kind = broker::Home::Kind::kUnknown;
    uint64_t broker = 0;
    uint64_t fence = 0;
  };

  void Unplace(const std::string& topic, Place& place);

  const uint64_t broker_;
  const std::string endpoint_;
  const Duration linger_;
  std::map<std::string, Place> places_;  // The hub's topics.
  std::set<std::string> asking_;
  std::map<std::string, wire::Time> unwanted_;  // They may be here, until then.
  std::set<std::string> stored_;
  uint64_t highest_fence_ = 0;
};

}  // namespace mirrorbus::cluster
