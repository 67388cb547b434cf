// The jobs that run as batches of their own, so that other topics' writes do not wait for them.
#pragma once

#include <deque>
#include <optional>
#include <utility>

#include "brokers/storage/batch.h"

namespace mirrorbus::storage {

// A topic has one job at a time, which bounds them.
class LengthyJobs {
 public:
  explicit LengthyJobs(bool enabled) : enabled_(enabled) {}

  // Some are waiting or running.
  bool any() const { return unfinished_ != 0; }

  // False if the job belongs in the ordinary batch. Otherwise it is taken.
  bool Add(Job& job) {
    if (!enabled_ || !job.lengthy) return false;
    waiting_.push_back(std::move(job));
    ++unfinished_;
    return true;
  }

  std::optional<Batch> Take() {
    if (waiting_.empty()) return std::nullopt;
    Batch batch;
    batch.lengthy = true;
    batch.jobs.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
    return batch;
  }

  void OnFinished() { --unfinished_; }

 private:
  const bool enabled_;
  std::deque<Job> waiting_;
  size_t unfinished_ = 0;
};

}  // namespace mirrorbus::storage
