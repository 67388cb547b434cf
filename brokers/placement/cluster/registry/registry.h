// Where a cluster keeps its brokers' leases and its topics' homes.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "brokers/storage/database.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::cluster {

// What the database says of one topic.
struct PlacementRow {
  std::string topic;
  std::optional<storage::TopicRecord> stored;
  uint64_t broker = 0;  // 0 if it has no home.
  std::string endpoint;
  uint64_t fence = 0;
};

// One broker's access to it. Each call is one transaction, and blocks. A call that fails may have
// taken effect, or may yet.
//
// A broker has one lease, on the database's clock, which covers all the topics whose home it is.
// Those topics stay its own, even after the lease has ended, until another broker expels it.
class Registry {
 public:
  // What the database has confirmed to this broker, and so must still have.
  struct Confirmed {
    uint64_t renewals = 0;
    uint64_t writes = 0;
  };
  struct Member {
    uint64_t id = 0;
    std::string endpoint;
    bool expired = false;
  };
  struct Changes {
    std::string position;         // For the next Look.
    std::vector<Member> members;  // All of them, in order of endpoint.
    std::vector<PlacementRow> rows;
    std::optional<std::vector<storage::Prefix>> prefixes;  // If they may have changed.
  };

  // A broker that has not looked for half of this must not count on having heard everything.
  static constexpr Duration kChangesKept = std::chrono::minutes(10);

  virtual ~Registry() = default;

  // Starts a lease, with no topics. Later fences are above `highest_fence`. Returns the position
  // for the first Look.
  virtual absl::StatusOr<std::string> Join(Confirmed confirmed, uint64_t highest_fence) = 0;
  // False if the broker has been expelled, or the database has lost something that it confirmed.
  virtual absl::StatusOr<bool> Renew(Confirmed confirmed) = 0;
  // Ends the lease, which frees this broker's topics.
  virtual absl::Status Leave() = 0;
  // Removes the other brokers whose leases have run out, which frees their topics.
  virtual absl::Status Expel() = 0;
  // Removes the entries in the log of changes that are older than kChangesKept.
  virtual absl::Status Prune() = 0;

  // Gives each topic a home unless it has one, and a new fence if that is here. The endpoints in
  // `avoided` get none, unless there are no others: then this broker does.
  virtual absl::Status Claim(std::span<const std::string> topics,
                             std::span<const std::string> avoided) = 0;
  // Gives these topics up. Should it arrive late, it spares the tenures with higher fences.
  virtual absl::Status Release(std::span<const std::string> topics, uint64_t highest_fence) = 0;

  // The rows of `topics`, and of the topics whose home or existence has changed since `position`.
  virtual absl::StatusOr<Changes> Look(const std::string& position,
                                       std::span<const std::string> topics, bool with_prefixes) = 0;
  // The stored topics, in order of name.
  virtual absl::StatusOr<std::vector<storage::TopicRecord>> Page(const std::string& after,
                                                                 size_t most) = 0;
};

}  // namespace mirrorbus::cluster
