// When a batch goes to storage. It has no thread, clock or disk: its owner runs the batches.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "brokers/storage/group_commit_timer.h"
#include "brokers/storage/storage_upkeep.h"
#include "schemas/invariant.h"

namespace mirrorbus::broker {

// One ordinary batch runs at a time, with all the jobs that came up during the one before. A
// lengthy job is a batch of its own, which runs beside the rest so that other topics do not wait.
class StorageScheduler {
 public:
  // Without `lengthy_batches`, lengthy jobs go in the ordinary batch.
  StorageScheduler(bool unpurged, bool lengthy_batches)
      : upkeep_(unpurged), lengthy_batches_(lengthy_batches) {}

  // Why the last write failed, until another write or a probe succeeds.
  const absl::Status& failure() const { return upkeep_.failure(); }
  // Whether a broker that is stopping has to wait for storage.
  bool busy() const { return running_ || unfinished_lengthy_ != 0 || upkeep_.holds_removals(); }
  GroupCommitTimer& group_commit() { return group_commit_; }

  // When the next ordinary batch should start. `has_jobs` if some topic has work for it.
  wire::Time Due(bool has_jobs, bool prefixes_changed = false) const {
    if (running_) return wire::kNever;
    if (has_jobs) return group_commit_.due();
    return prefixes_changed ? wire::Time() : upkeep_.due();
  }

  // Makes the next ordinary batch, and sets the lengthy jobs aside for TakeLengthyBatch.
  storage::Batch Assemble(std::vector<storage::Job> jobs, wire::Time now) {
    storage::Batch batch;
    for (storage::Job& job : jobs) {
      if (lengthy_batches_ && job.lengthy) {
        lengthy_.push_back({.lengthy = true});
        lengthy_.back().jobs.push_back(std::move(job));
        ++unfinished_lengthy_;
      } else {
        batch.jobs.push_back(std::move(job));
      }
    }
    assembled_at_ = now;
    upkeep_.AddTo(batch, now);
    return batch;
  }

  // False if the assembled batch has nothing to do, and so is not to be run.
  bool Start(const storage::Batch& batch) {
    MB_INVARIANT(!running_);
    running_ = !batch.jobs.empty() || batch.prefixes || batch.probe || batch.purge;
    if (running_) group_commit_.OnStarted(assembled_at_);
    return running_;
  }

  std::optional<storage::Batch> TakeLengthyBatch() {
    if (lengthy_.empty()) return std::nullopt;
    storage::Batch batch = std::move(lengthy_.front());
    lengthy_.pop_front();
    return batch;
  }

  // `writes` is how the batch's writes went, if it had any. Returns lines for the log.
  std::vector<std::string> OnFinished(storage::Batch& batch, std::optional<absl::Status> writes,
                                      wire::Time now) {
    MB_INVARIANT(batch.lengthy ? unfinished_lengthy_ > lengthy_.size() : running_);
    if (batch.lengthy) {
      --unfinished_lengthy_;
    } else {
      running_ = false;
      group_commit_.OnFinished(now);
    }
    return upkeep_.OnFinished(batch, std::move(writes), now);
  }

 private:
  GroupCommitTimer group_commit_;
  StorageUpkeep upkeep_;
  const bool lengthy_batches_;
  wire::Time assembled_at_;
  bool running_ = false;
  std::deque<storage::Batch> lengthy_;  // A topic has one job at a time, which bounds these.
  size_t unfinished_lengthy_ = 0;       // Waiting or running.
};

}  // namespace mirrorbus::broker
