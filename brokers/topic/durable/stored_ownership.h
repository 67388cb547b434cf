// Stores that an application has a topic which is not durable, or admits its subscribers, so that a
// broker which restarts does not open the topic to others. The record has no epoch and no frames.
#pragma once

#include <optional>
#include <string>

#include "brokers/storage/batch.h"
#include "lib/wire/message.h"

namespace mirrorbus::broker {

class StoredOwnership {
 public:
  struct Flags {
    bool claimed = false;
    bool admits = false;
    friend bool operator==(Flags, Flags) = default;
  };

  StoredOwnership() = default;
  explicit StoredOwnership(Flags stored) : stored_(stored), wanted_(stored) {}

  void Set(Flags wanted) { wanted_ = wanted; }
  // It is stored, and is to stay so.
  bool holds() const { return stored_ != Flags() && wanted_ != Flags(); }
  bool writing() const { return writing_; }
  // Its topic may leave memory.
  bool settled() const { return !writing_ && (stored_ == Flags() || holds()); }
  bool HasJob(wire::Time now) const { return !writing_ && wanted_ != stored_ && now >= retry_at_; }

  storage::Job TakeJob(const std::string& topic) {
    writing_ = true;
    return {.kind = wanted_ == Flags() ? storage::Job::Kind::kErase : storage::Job::Kind::kAppend,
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

  Flags stored_;
  Flags wanted_;
  bool writing_ = false;
  wire::Time retry_at_ = wire::Time::min();
};

}  // namespace mirrorbus::broker
