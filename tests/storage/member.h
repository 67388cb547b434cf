// A cluster's node with no hub.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "brokers/placement/cluster/node.h"

namespace mirrorbus::test {

// As a database, it does what a hub would: it asks for a topic's home before it writes.
class Member final : public storage::Database {
 public:
  explicit Member(const std::string& url, Duration takeover = std::chrono::seconds(30),
                  const std::string& endpoint = "");

  absl::StatusOr<storage::Catalog> List() override { return node_->database()->List(); }
  absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) override {
    return node_->database()->Read(topic);
  }
  absl::Status Commit(std::span<const storage::Write> writes) override;
  absl::StatusOr<std::vector<wire::Body>> ReadInSteps(const std::string& topic,
                                                      const Pause& pause) override {
    return node_->database()->ReadInSteps(topic, pause);
  }
  absl::Status CommitInSteps(const storage::Write& write, const Pause& pause) override;
  absl::Status ChangePrefixes(std::span<const storage::Prefix> from,
                              std::span<const storage::Prefix> to) override {
    return node_->database()->ChangePrefixes(from, to);
  }

  // Waits until the topic has a home.
  broker::Home HomeOf(const std::string& topic);
  void Forget(const std::string& topic);
  // Adds one frame under this fence, whatever the topic's is now.
  absl::Status Append(const std::string& topic, uint64_t fence, const std::string& frame);
  // All the news so far.
  const cluster::ClusterUpdate& Heard();
  cluster::Node& node() { return *node_; }

 private:
  std::unique_ptr<cluster::Node> node_;
  cluster::ClusterUpdate heard_;
};

}  // namespace mirrorbus::test
