// The requests of one replica: what is asked, what is still to ask, and when to ask again.
#pragma once

#include <cstdint>
#include <deque>
#include <random>
#include <span>
#include <vector>

#include "lib/sync/supply.h"

namespace mirrorbus::sync {

class Recovery {
 public:
  // Range requests in flight at once.
  static constexpr size_t kMaxFetches = 4;

  explicit Recovery(uint32_t seed) : random_(seed) {}

  bool active() const { return !asks_.empty() || !wanted_.empty(); }
  bool Is(RequestKind kind) const { return active() && kind_ == kind; }

  // Each of these replaces what was under way.
  void Ask(RequestKind kind, uint64_t epoch, uint64_t base, Time at);
  // Fetches `ranges`, and then asks for the closing delta from `base`.
  void Fetch(std::vector<state::SlotRange> ranges, uint64_t epoch, uint64_t base, Time now);
  void Cancel();
  // Asks again at once for all that is unanswered.
  void Hurry(Time now);
  // When to start on a fault: at once for the first, and later for each that soon follows.
  Time AfterFault(Time now);

  const Request* Find(uint32_t id) const;
  // A piece of a reply arrived, so the others may just be queued behind it.
  void OnProgress(uint32_t id, Time now);
  // False, changing nothing, unless `covered` is the start of what request `id` asked for.
  bool OnRanges(uint32_t id, std::span<const state::SlotRange> covered, size_t bytes, Time now);
  // The same for the first part of a baseline, which starts a fetch of the rest.
  static bool RemoveStart(std::vector<state::SlotRange>& ranges,
                          std::span<const state::SlotRange> covered);
  void Estimate(std::span<const state::SlotRange> covered, size_t bytes);

  // The requests that are due. `unfinished_reply` is the one whose reply arrived only in part.
  std::vector<Request> Due(Time now, uint32_t unfinished_reply);
  Time Deadline() const;

 private:
  struct Pending {
    Request request;
    Time due;
    Time sent_at;
    int sends = 0;
  };
  void AddFetches(Time now);
  Duration Jittered(Duration delay);

  RequestKind kind_ = RequestKind::kDelta;
  uint64_t epoch_ = 0;
  uint64_t base_ = 0;
  std::vector<Pending> asks_;
  std::deque<state::SlotRange> wanted_;
  size_t slots_per_fetch_ = 1024;
  uint32_t last_id_ = 0;
  RetryTimer retry_;
  Duration fault_delay_{};
  Time last_fault_;
  std::minstd_rand random_;
};

}  // namespace mirrorbus::sync
