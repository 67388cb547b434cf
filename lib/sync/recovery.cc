#include "lib/sync/recovery.h"

#include <algorithm>

namespace mirrorbus::sync {
namespace {

constexpr Duration kFirstFaultDelay = std::chrono::milliseconds(50);
constexpr Duration kMostFaultDelay = std::chrono::seconds(5);
// This long without a fault, the next one is a first again.
constexpr Duration kFaultMemory = std::chrono::seconds(10);

}  // namespace

Duration Recovery::Jittered(Duration delay) { return delay + delay / 256 * (random_() % 64); }

void Recovery::Cancel() {
  asks_.clear();
  wanted_.clear();
}

void Recovery::Ask(RequestKind kind, uint64_t epoch, uint64_t base, Time at) {
  Cancel();
  kind_ = kind;
  if (++last_id_ == 0) ++last_id_;
  asks_.push_back({.request = {last_id_, kind, epoch, base}, .due = at});
}

void Recovery::Fetch(std::vector<state::SlotRange> ranges, uint64_t epoch, uint64_t base,
                     Time now) {
  Cancel();
  kind_ = RequestKind::kRanges;
  epoch_ = epoch;
  base_ = base;
  wanted_.assign(ranges.begin(), ranges.end());
  AddFetches(now);
}

void Recovery::AddFetches(Time now) {
  if (!active()) return Ask(RequestKind::kClose, epoch_, base_, now);
  while (!wanted_.empty() && asks_.size() < kMaxFetches) {
    if (++last_id_ == 0) ++last_id_;
    Request request{last_id_, RequestKind::kRanges, epoch_, base_};
    size_t room = slots_per_fetch_;
    while (!wanted_.empty() && room > 0 && request.ranges.size() < kMaxRangesPerRequest) {
      state::SlotRange& range = wanted_.front();
      const uint32_t slots = std::min<size_t>(room, range.end - range.first);
      request.ranges.push_back({range.collection, range.first, range.first + slots});
      room -= slots;
      range.first += slots;
      if (range.first == range.end) wanted_.pop_front();
    }
    asks_.push_back({.request = std::move(request), .due = now});
  }
}

void Recovery::Hurry(Time now) {
  for (Pending& ask : asks_) ask.due = now;
}

Time Recovery::AfterFault(Time now) {
  const bool first = fault_delay_ == Duration::zero() || now - last_fault_ > kFaultMemory;
  const Duration delay = first ? Duration::zero() : fault_delay_;
  fault_delay_ = first ? kFirstFaultDelay : std::min(2 * fault_delay_, kMostFaultDelay);
  last_fault_ = now;
  return now + Jittered(delay);
}

const Request* Recovery::Find(uint32_t id) const {
  for (const Pending& ask : asks_) {
    if (ask.request.id == id && ask.sends > 0) return &ask.request;
  }
  return nullptr;
}

void Recovery::OnProgress(uint32_t id, Time now) {
  if (Find(id) == nullptr) return;
  for (Pending& ask : asks_) {
    if (ask.request.id == id && ask.sends == 1 && ask.sent_at != kNever) {
      retry_.Measure(now - std::exchange(ask.sent_at, kNever));
    }
  }
  for (Pending& ask : asks_) {
    if (ask.sends > 0) ask.due = std::max(ask.due, now + retry_.timeout());
  }
}

bool Recovery::RemoveStart(std::vector<state::SlotRange>& ranges,
                           std::span<const state::SlotRange> covered) {
  if (covered.empty()) return ranges.empty();
  if (covered.size() > ranges.size() ||
      !std::equal(covered.begin(), covered.end() - 1, ranges.begin())) {
    return false;
  }
  state::SlotRange& partial = ranges[covered.size() - 1];
  const state::SlotRange& last = covered.back();
  if (last.collection != partial.collection || last.first != partial.first ||
      last.end > partial.end)
    return false;
  partial.first = last.end;
  ranges.erase(ranges.begin(),
               ranges.begin() + covered.size() - (partial.first < partial.end ? 1 : 0));
  return true;
}

void Recovery::Estimate(std::span<const state::SlotRange> covered, size_t bytes) {
  size_t slots = 0;
  for (const state::SlotRange& range : covered) slots += range.end - range.first;
  // Aim a little short, so that most replies cover all that was asked.
  slots_per_fetch_ =
      std::clamp<size_t>(slots * (kReplyBytes - kReplyBytes / 16) / bytes, 1, state::kMaxSlots);
}

bool Recovery::OnRanges(uint32_t id, std::span<const state::SlotRange> covered, size_t bytes,
                        Time now) {
  const auto ask = std::find_if(asks_.begin(), asks_.end(),
                                [id](const Pending& pending) { return pending.request.id == id; });
  if (!RemoveStart(ask->request.ranges, covered)) return false;
  wanted_.insert(wanted_.begin(), ask->request.ranges.begin(), ask->request.ranges.end());
  asks_.erase(ask);
  Estimate(covered, bytes);
  AddFetches(now);
  return true;
}

std::vector<Request> Recovery::Due(Time now, uint32_t unfinished_reply) {
  std::vector<Request> due;
  bool backed_off = false;
  for (Pending& ask : asks_) {
    if (ask.due > now) continue;
    if (ask.sends++ == 0) {
      ask.sent_at = now;
    } else if (!std::exchange(backed_off, true)) {
      retry_.BackOff();
    }
    // A delta that keeps losing pieces may be too long for this path; ranges come one piece at a
    // time.
    if (ask.sends > 2 && ask.request.id == unfinished_reply && kind_ != RequestKind::kBaseline &&
        kind_ != RequestKind::kRanges) {
      ask.request.kind = RequestKind::kDigests;
    }
    ask.due = now + Jittered(retry_.timeout());
    due.push_back(ask.request);
  }
  return due;
}

Time Recovery::Deadline() const {
  Time deadline = kNever;
  for (const Pending& ask : asks_) deadline = std::min(deadline, ask.due);
  return deadline;
}

}  // namespace mirrorbus::sync
