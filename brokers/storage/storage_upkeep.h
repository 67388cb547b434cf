// Whether storage takes writes, and the work that it needs beside the topics' own: finding out that
// it takes them again, and purging what removed topics have left.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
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

  void AddTo(storage::Batch& batch, wire::Time now) {
    batch.probe = now >= next_probe_;
    batch.purge = now >= next_purge_;
    batch.erased = std::exchange(erased_, {});
  }

  // `writes` is how the batch's writes went, if it had any. Returns lines for the log.
  std::vector<std::string> OnFinished(storage::Batch& batch, std::optional<absl::Status> writes,
                                      wire::Time now) {
    std::vector<std::string> lines;
    // A probe that fails says less than the write did.
    if (batch.probe && !writes) writes = batch.probe_status.ok() ? absl::OkStatus() : failure_;
    if (writes) {
      if (*writes != failure_)
        lines.emplace_back(writes->ok() ? "storage works again" : std::string(writes->message()));
      failure_ = *std::move(writes);
      next_probe_ = failure_.ok() ? wire::kNever : now + kRetryInterval;
    }

    // A lengthy batch holds no removal back, and its purge says nothing of those that others do.
    if (batch.lengthy && batch.purged.ok()) return lines;
    if (!batch.lengthy) erased_ = std::move(batch.erased);
    if (!batch.purge) return lines;
    const absl::Status& failure = batch.purged.status();
    next_purge_ = !failure.ok()   ? now + kRetryInterval
                  : *batch.purged ? wire::kNever
                                  : wire::Time();
    if (!failure.ok() && failure != purge_failure_)
      lines.push_back(absl::StrCat("removed data is still in the files: ", failure.message()));
    if (!failure.ok()) purge_failure_ = failure;
    if (next_purge_ == wire::kNever && !std::exchange(purge_failure_, absl::OkStatus()).ok())
      lines.emplace_back("purging removed data works again");
    return lines;
  }

 private:
  absl::Status failure_;
  absl::Status purge_failure_;
  wire::Time next_probe_ = wire::kNever;
  wire::Time next_purge_;
  std::vector<storage::Job> erased_;
};

}  // namespace mirrorbus::broker
