// A cluster's database in memory, in place of PostgreSQL. Stored topics are on the net's disk.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "brokers/placement/cluster/registry/registry.h"
#include "tests/simulation/network/net.h"

namespace mirrorbus::sim {

// As docs/reference/file-formats.md has them.
struct ClusterTables {
  struct Broker {
    std::string endpoint;
    Time expires;
    cluster::Registry::Confirmed counts;
  };
  struct Home {
    uint64_t broker = 0;
    uint64_t fence = 0;
  };
  struct Item {
    std::optional<std::string> topic;  // Nothing for the prefixes.
    Time made;
  };

  std::map<uint64_t, Broker> brokers;
  std::map<std::string, Home> homes;
  uint64_t last_fence = 0;
  std::deque<Item> news;
  uint64_t news_pruned = 0;  // A position counts these too.

  Time expulsions_fail_until;
  bool pruning_fails = false;
  uint64_t expulsions = 0;
  uint64_t fenced_writes = 0;
};

// One broker's connections to it.
class DatabaseSession final : public cluster::Registry, public storage::Database {
 public:
  DatabaseSession(Net& net, ClusterTables& tables, uint64_t broker, std::string endpoint,
                  Duration lease)
      : net_(net), tables_(tables), id_(broker), endpoint_(std::move(endpoint)), lease_(lease) {}

  absl::StatusOr<std::string> Join(Confirmed confirmed, uint64_t highest_fence) override;
  absl::StatusOr<bool> Renew(Confirmed confirmed) override;
  absl::Status Leave() override;
  absl::Status Expel() override;
  absl::Status Prune() override;
  absl::Status Claim(std::span<const std::string> topics,
                     std::span<const std::string> avoided) override;
  absl::Status Release(std::span<const std::string> topics, uint64_t highest_fence) override;
  absl::StatusOr<Changes> Look(const std::string& position, std::span<const std::string> topics,
                               bool with_prefixes) override;
  absl::StatusOr<std::vector<storage::TopicRecord>> Page(const std::string& after,
                                                         size_t most) override;

  absl::StatusOr<storage::Catalog> List() override { return net_.disk->List(); }
  absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) override {
    return net_.disk->Read(topic);
  }
  absl::Status Commit(std::span<const storage::Write> writes) override;
  absl::Status ChangePrefixes(std::span<const storage::Prefix> from,
                              std::span<const storage::Prefix> to) override;

  uint64_t confirmed_writes() const { return confirmed_writes_; }

 private:
  void Announce(std::optional<std::string> topic);
  std::string Position() const;
  void RemoveBroker(uint64_t id);
  uint64_t ChooseHome(const std::string& topic, std::span<const std::string> avoided) const;
  std::optional<storage::TopicRecord> RecordOf(const std::string& topic);
  absl::Status BeginWrite(std::span<const storage::Write> writes);

  Net& net_;
  ClusterTables& tables_;
  const uint64_t id_;
  const std::string endpoint_;
  const Duration lease_;
  uint64_t confirmed_writes_ = 0;
};

}  // namespace mirrorbus::sim
