// Storage in memory, in place of SQLite. It outlives brokers, and fails when it is told to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "brokers/storage/database.h"

namespace mirrorbus::sim {

class Disk final : public storage::Database {
 public:
  enum class Health {
    kSound,
    kFull,
    kSyncFails,  // A commit reports an error, and is there all the same.
  };

  absl::StatusOr<storage::Catalog> List() override;
  absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) override;
  absl::Status Commit(std::span<const storage::Write> writes) override;
  absl::Status ChangePrefixes(std::span<const storage::Prefix> from,
                              std::span<const storage::Prefix> prefixes) override;

  // Of the topic's last stored commit, or 0.
  uint64_t TickOf(const std::string& topic) const;
  uint64_t failures() const { return failures_; }
  uint64_t compactions() const { return compactions_; }

  Health health = Health::kSound;

 private:
  struct Stored {
    storage::TopicRecord record;
    std::vector<wire::Body> frames;
    uint64_t tick = 0;
  };
  void Store(const storage::Write& write);

  std::map<std::string, Stored> topics_;
  std::vector<storage::Prefix> prefixes_;
  uint64_t failures_ = 0;
  uint64_t compactions_ = 0;
};

}  // namespace mirrorbus::sim
