// A broker's part in a cluster: its lease, the homes of its topics, and their storage.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "brokers/placement/cluster/cluster_update.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::cluster {

// A node talks to the database on a thread of its own. No method blocks, and all are safe from any
// thread. Dropping it hands its topics over at once, so the hub must have stopped by then.
class Node {
 public:
  struct Options {
    std::string url;
    std::string password;
    bool allow_async = false;  // As BrokerOptions::cluster_allow_async.
    std::string endpoint;      // Where the others reach this broker.
    Duration takeover;
    // Both are called on other threads, until the node is dropped.
    std::function<void(const std::string&)> log;
    std::function<void()> on_update;
  };

  // Fails unless the database answers. It makes the tables if need be.
  static absl::StatusOr<std::unique_ptr<Node>> Join(const Options& options);
  virtual ~Node() = default;

  // The database must not be used once the node is dropped.
  virtual std::shared_ptr<storage::Database> database() = 0;
  // The broker is stopping, so storage no longer waits for a database that is away.
  virtual void StopWaiting() = 0;

  virtual const std::string& endpoint() const = 0;
  virtual void Locate(const std::string& topic) = 0;
  virtual void Forget(const std::string& topic) = 0;
  virtual void Avoid(std::vector<std::string> endpoints) = 0;
  virtual ClusterUpdate Take() = 0;
  virtual absl::Status health() const = 0;
};

}  // namespace mirrorbus::cluster
