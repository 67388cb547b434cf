// The cluster's registry, in PostgreSQL.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "brokers/placement/cluster/registry/registry.h"
#include "brokers/storage/postgres/pq.h"

namespace mirrorbus::cluster {

// How a broker's connections show in pg_stat_activity.
std::string SessionName(uint64_t broker, const char* purpose);

// A position is the pg_snapshot whose transactions have all been seen.
class PostgresRegistry final : public Registry {
 public:
  PostgresRegistry(storage::Pq::Target target, uint64_t broker, std::string endpoint,
                   Duration lease);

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

  storage::Pq& connection() { return pq_; }

 private:
  storage::Pq pq_;
  const uint64_t broker_;
  const std::string endpoint_;
  const uint64_t lease_ms_;
};

}  // namespace mirrorbus::cluster
