// In place of cluster::Node's thread: runs each broker's production Placement on simulated time.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "brokers/placement/cluster/coordinator.h"
#include "tests/simulation/network/cluster_database.h"

namespace mirrorbus::sim {

class Cluster {
 public:
  Cluster(Net& net, Dice& dice) : net_(net), dice_(dice) {}

  // For a broker that starts.
  Net::InCluster Join(size_t number, Duration takeover);
  // For one that has ended. With `leaves`, as after SIGTERM, it hands its topics over if it can.
  void OnEnded(size_t number, bool leaves);
  // Call it at each step.
  void Step();

  // Keeps that broker from the database.
  void CutOff(size_t number, Time until);
  // As when a standby is promoted that lacks the topic's last claim. No news tells of it.
  void LoseHome(const std::string& topic);

  std::optional<size_t> HomeOf(const std::string& topic) const;
  // Of a broker that runs.
  absl::Status health(size_t number) const { return nodes_[number]->placement.health(net_.now()); }
  uint64_t home_changes() const { return home_changes_; }

  ClusterTables tables;

 private:
  struct Node {
    Node(Cluster& cluster, size_t number, uint64_t id, Duration takeover);

    DatabaseSession session;
    cluster::Coordinator placement;
    std::optional<cluster::RegistryCall> call;
    bool call_ran = false;
    Time call_due;
    // What its hub has been told.
    std::set<std::string> homes;
    Time lease_until;
  };

  bool Reaches(size_t number) const { return net_.now() >= cut_off_until_[number]; }
  void RunCalls(size_t number);
  void Tell(size_t number);

  Net& net_;
  Dice& dice_;
  std::array<std::unique_ptr<Node>, kBrokers> nodes_;
  std::array<Time, kBrokers> cut_off_until_{};
  std::set<std::string> lost_homes_;
  std::map<std::string, size_t> last_homes_;
  uint64_t last_id_ = 0;
  uint64_t home_changes_ = 0;
};

}  // namespace mirrorbus::sim
