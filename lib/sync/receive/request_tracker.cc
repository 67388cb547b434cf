#include "lib/sync/receive/request_tracker.h"

#include <algorithm>

namespace mirrorbus::sync {

Duration RequestTracker::Jittered(Duration delay) { return delay + delay / 256 * (random_() % 64); }

void RequestTracker::Cancel() {
  request_.reset();
  wanted_.clear();
}

void RequestTracker::Renumber(Time at) {
  if (++last_id_ == 0) ++last_id_;
  request_->id = first_id_ = last_id_;
  sent_ = false;
  due_ = at;
  retry_.Reset();
}

void RequestTracker::Ask(RequestKind kind, uint64_t epoch, uint64_t base, Time at) {
  wanted_.clear();
  request_ = {.kind = kind, .epoch = epoch, .base = base};
  Renumber(at);
}

void RequestTracker::Fetch(std::vector<state::SlotRange> ranges, uint64_t epoch, uint64_t base,
                           bool already_coming, Time now) {
  already_coming &= active();
  request_ = {.id = last_id_, .epoch = epoch, .base = base};
  wanted_ = std::move(ranges);
  AskForTheRest(already_coming, now);
}

void RequestTracker::AskForTheRest(bool already_coming, Time now) {
  const size_t count = std::min(wanted_.size(), kMaxRangesPerRequest);
  request_->kind = count == 0 ? RequestKind::kClose : RequestKind::kRanges;
  request_->ranges.assign(wanted_.begin(), wanted_.begin() + count);
  request_->close = count == wanted_.size();
  if (!already_coming) Renumber(now);
}

void RequestTracker::RepeatNow(Time now) {
  if (!request_) return;
  const uint32_t first_id = first_id_;
  Renumber(now);
  first_id_ = std::min(first_id, last_id_);
}

Time RequestTracker::AfterFault(Time now) {
  const bool first = fault_delay_ == Duration::zero() || now - last_fault_ > kFaultMemory;
  const Duration delay = first ? Duration::zero() : fault_delay_;
  fault_delay_ = first ? kFirstFaultDelay : std::min(2 * fault_delay_, kMostFaultDelay);
  last_fault_ = now;
  return now + Jittered(delay);
}

const Request* RequestTracker::Find(uint32_t id) const {
  return request_ && sent_ && id >= first_id_ && id <= request_->id ? &*request_ : nullptr;
}

void RequestTracker::OnProgress(uint32_t id, Time now) {
  if (Find(id) == nullptr) return;
  retry_.Reset();
  due_ = now + round_trip_ + kPieceGap;
}

bool RequestTracker::OnRanges(std::span<const state::SlotRange> covered, bool already_coming,
                              Time now) {
  if (!RemoveRanges(wanted_, covered)) return false;
  AskForTheRest(already_coming, now);
  return true;
}

std::optional<Request> RequestTracker::Due(Duration round_trip, Time now) {
  round_trip_ = round_trip;
  if (!request_ || now < due_) return std::nullopt;
  request_->repeated = std::exchange(sent_, true);
  if (request_->repeated) retry_.BackOff();
  due_ = now + Jittered(retry_.Timeout(round_trip));
  return request_;
}

}  // namespace mirrorbus::sync
