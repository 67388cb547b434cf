// Whether storage takes writes, and the work that it needs beside the topics' own: finding out that
// it takes them again, and purging what removed topics have left.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "brokers/storage/batch.h"
#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::broker {

class StorageUpkeep {
 public:
  // Longer than the host waits to try its maps again, so that health does not flap while they fail.
  static constexpr Duration kRetryInterval = std::chrono::seconds(3);

  // `unpurged` says that an earlier run may have left removed data in the files.
  explicit StorageUpkeep(bool unpurged) : next_purge_(unpurged ? wire::Time() : wire::kNever) {}

  // Why the last write failed, until another write or a probe succeeds.
  const absl::Status& failure() const { return failure_; }
  // When a probe or a purge needs a batch, even one with no jobs.
  wire::Time due() const { return std::min(next_probe_, next_purge_); }
  // Some removal is stored, and is confirmed once it is purged.
  bool holds_removals() const { return !erased_.empty(); }

  void AddTo(storage::Batch& batch, wire::Time now);
  // `writes` is how the batch's writes went, if it had any. Returns lines for the log.
  std::vector<std::string> OnFinished(storage::Batch& batch, std::optional<absl::Status> writes,
                                      wire::Time now);

 private:
  absl::Status failure_;
  absl::Status purge_failure_;
  wire::Time next_probe_ = wire::kNever;
  wire::Time next_purge_;
  std::vector<storage::Job> erased_;
};

}  // namespace mirrorbus::broker
