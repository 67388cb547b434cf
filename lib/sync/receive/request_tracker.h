// The request of one replica: what is asked, what is still to fetch, and when to ask again.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "lib/sync/request.h"
#include "lib/sync/timing.h"

namespace mirrorbus::sync {

// One request is open at a time. A source may answer it with many frames: the request is then
// updated to name only what is still to come.
class RequestTracker {
 public:
  explicit RequestTracker(uint32_t seed) : random_(seed) {}

  bool active() const { return request_.has_value(); }
  uint32_t last_id() const { return last_id_; }
  uint64_t epoch() const { return request_ ? request_->epoch : 0; }
  bool Is(RequestKind kind) const { return request_ && request_->kind == kind; }

  // Ask and Fetch each replace the open request.
  void Ask(RequestKind kind, uint64_t epoch, uint64_t base, Time at);
  // Fetches `ranges`, and then the closing delta from `base`. With `already_coming`, the source is
  // already sending them in answer to the open request.
  void Fetch(std::vector<state::SlotRange> ranges, uint64_t epoch, uint64_t base,
             bool already_coming, Time now);
  void Cancel();
  // Makes the open request due at once, under a new id.
  void RepeatNow(Time now);
  // When to start repairing a fault: at once, or with a growing delay if faults keep coming.
  Time AfterFault(Time now);

  const Request* Find(uint32_t id) const;
  // Postpones the repeat: a piece of the reply has arrived, so the rest may be on its way.
  void OnProgress(uint32_t id, Time now);
  // Records that `covered` has arrived. False, changing nothing, if it was not wanted.
  bool OnRanges(std::span<const state::SlotRange> covered, bool already_coming, Time now);

  // The request, if it is time to send or repeat it.
  std::optional<Request> Due(Duration round_trip, Time now);
  Time Deadline() const { return request_ ? due_ : kNever; }

 private:
  void AskForTheRest(bool already_coming, Time now);
  void Renumber(Time at);
  Duration Jittered(Duration delay);

  std::optional<Request> request_;
  bool sent_ = false;
  Time due_;
  std::vector<state::SlotRange> wanted_;
  uint32_t first_id_ = 0;  // Answers to ids from here to `last_id_` are all accepted.
  uint32_t last_id_ = 0;
  RetryTimer retry_;
  Duration round_trip_{};
  Duration fault_delay_{};
  Time last_fault_;
  std::minstd_rand random_;
};

}  // namespace mirrorbus::sync
