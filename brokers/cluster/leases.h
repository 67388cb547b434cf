// What one broker asks of the cluster's tables. Each call is one transaction, and blocks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "brokers/cluster/ledger.h"
#include "brokers/storage/postgres/pq.h"

namespace mirrorbus::cluster {

// How a broker's connections show in pg_stat_activity.
std::string SessionName(uint64_t broker, const char* purpose);

// A broker has one lease, on the database's clock, which covers all the topics whose home it is.
// They stay its own, even past its end, until another broker expels it.
class Leases {
 public:
  struct Member {
    uint64_t id = 0;
    std::string endpoint;
    bool expired = false;
  };
  struct Survey {
    std::vector<Member> members;
    std::vector<Sighting> sightings;
    std::optional<std::vector<storage::Prefix>> prefixes;  // If they may have changed.
  };

  Leases(storage::Pq::Target target, uint64_t broker, std::string endpoint, Duration lease);

  // With no topics. `writes` is the number of the broker's last confirmed write.
  absl::Status Join(uint64_t writes, uint64_t highest_fence);
  // False if it has been expelled, or the database has lost something that it confirmed.
  absl::StatusOr<bool> Renew(uint64_t writes);
  absl::Status Leave();
  // Removes the brokers whose leases have run out, which frees their topics, and old news.
  absl::Status Sweep();

  // Gives each a home unless it has one, and a new fence if that is here.
  absl::Status Claim(std::span<const std::string> topics);
  absl::Status Release(std::span<const std::string> topics, uint64_t highest_fence);

  // These topics, and those that have changed since the last survey.
  absl::StatusOr<Survey> Look(std::span<const std::string> topics, bool with_prefixes);
  absl::StatusOr<std::vector<storage::Record>> Page(const std::string& after, size_t most);

  storage::Pq& connection() { return pq_; }

  // A broker that has not looked for half of this must not count on having heard everything.
  static constexpr Duration kNewsKept = std::chrono::minutes(10);

 private:
  storage::Pq pq_;
  const uint64_t broker_;
  const std::string endpoint_;
  const uint64_t lease_ms_;
  uint64_t renewals_ = 0;
  std::string seen_;  // The pg_snapshot whose transactions have all been surveyed.
};

}  // namespace mirrorbus::cluster
