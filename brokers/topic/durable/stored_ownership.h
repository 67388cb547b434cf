// Stores that an application has a topic which is not durable, or admits its subscribers, so that a
// broker which restarts does not open the topic to others. The record has no epoch and no frames.
#pragma once

#include <string>

#include "brokers/storage/batch.h"
#include "brokers/topic/port/service_terms.h"
#include "lib/wire/message.h"

namespace mirrorbus::broker {

class StoredOwnership {
 public:
  StoredOwnership() = default;
  explicit StoredOwnership(OwnershipFlags stored) : stored_(stored), wanted_(stored) {}

  void Set(OwnershipFlags wanted) { wanted_ = wanted; }
  // Some flag is stored, and is to stay so.
  bool holds() const { return stored_ != OwnershipFlags() && wanted_ != OwnershipFlags(); }
  bool writing() const { return writing_; }
  // The topic may leave memory.
  bool settled() const { return !writing_ && (stored_ == OwnershipFlags() || holds()); }
  bool HasJob(wire::Time now) const { return !writing_ && wanted_ != stored_ && now >= retry_at_; }

  storage::Job TakeJob(const std::string& topic) {
    writing_ = true;
    return {.kind = wanted_ == OwnershipFlags() ? storage::Job::Kind::kErase
                                                : storage::Job::Kind::kAppend,
            .record = {.name = topic, .claimed = wanted_.claimed, .admits = wanted_.admits}};
  }
  void Finish(const storage::Job& job, wire::Time now) {
    writing_ = false;
    if (job.status.ok()) {
      stored_ = {job.record.claimed, job.record.admits};
    } else {
      retry_at_ = now + kRetryInterval;
    }
  }

 private:
  static constexpr std::chrono::seconds kRetryInterval{3};

  OwnershipFlags stored_;
  OwnershipFlags wanted_;
  bool writing_ = false;
  wire::Time retry_at_ = wire::Time::min();
};

}  // namespace mirrorbus::broker
