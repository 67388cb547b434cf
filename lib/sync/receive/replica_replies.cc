// A replica's recovery, cheapest step first: a delta, then the ranges that differ, then a baseline.
#include <utility>

#include "lib/sync/receive/replica.h"

namespace mirrorbus::sync {

using wire::Frame;
using wire::FrameKind;

namespace {

absl::Status Unasked() { return absl::InvalidArgumentError("bad frame: not what was asked for"); }

}  // namespace

// A reply that is refused or of no use leaves its request to be repeated.
void Replica::OnReply(const Frame& frame, const Request& request, bool more, Time now) {
  // Within an epoch a mirror never moves back. Live frames that overtook a reply make up for it.
  if (frame.head.epoch == live_.epoch() && frame.head.commit < live_.newest) {
    const bool overtaken = frame.kind == FrameKind::kDelta && !staged_.store &&
                           frame.head.commit >= live_.chain && !waiting_.empty() &&
                           waiting_.back().head.commit >= live_.newest;
    if (!overtaken) {
      source_behind_ = frame.kind == FrameKind::kMark;
      return;
    }
  }
  if (frame.head.epoch == live_.epoch() && frame.head.commit > live_.newest &&
      frame.head.published < live_.store->head.published) {
    source_behind_ = true;  // A view's steps go on, though the topic is behind.
    return;
  }
  source_behind_ = false;
  const bool fetching = request.kind == RequestKind::kRanges;
  const bool starting = request.kind == RequestKind::kBaseline;
  if (frame.kind == FrameKind::kMark) {
    // It is behind the commit at which our stream began, so it is not the source that we began
    // with.
    return StartBaseline(recovery_.AfterFault(now));
  }
  if (starting != (frame.kind == FrameKind::kBaseline) ||
      fetching != (frame.kind == FrameKind::kRanges)) {
    // The frames of a stream share an id, so one of them may come out of its turn.
    if (!starting && !fetching && request.kind != RequestKind::kClose) Refuse(Unasked());
    return;
  }
  if (starting) return OnBaseline(frame, more, now);
  // So may a frame of another answer to a request that was repeated.
  if (fetching && frame.head.commit < request.base) return;
  if (request.kind == RequestKind::kClose && frame.base > request.base) return;
  const bool used = frame.kind == FrameKind::kDelta ? frame.base <= request.base && CanTake(frame)
                                                    : !fetching && ranges_.empty();
  if (used && SetAside(frame, &request, now)) return;
  if (!Check(frame, staged_.store ? staged_ : live_)) return;
  if (fetching) return OnRanges(frame, more, now);
  if (frame.kind == FrameKind::kDigests) return OnDigests(frame, now);
  OnDelta(frame, request, now);
}

void Replica::OnBaseline(const Frame& frame, bool more, Time now) {
  absl::StatusOr<wire::BaselineStart> opening = wire::ReadOrigin(frame, limits_);
  if (!opening.ok()) return Refuse(opening.status());
  if (absl::Status accepted = listener_.Accept(*opening->store); !accepted.ok()) {
    status_ = std::move(accepted);
    refused_epoch_ = followed_;
    return recovery_.Cancel();
  }
  Copy copy{std::move(opening->store)};
  if (!Check(frame, copy)) return;
  if (!RemoveRanges(opening->slots, contents_.ranges)) return Refuse(Unasked());
  Discard(std::exchange(staged_, std::move(copy)));
  Apply(frame, staged_, now);
  if (opening->slots.empty()) return FinishBaseline(now);
  recovery_.Fetch(std::move(opening->slots), followed_, frame.head.commit, more, now);
}

void Replica::OnRanges(const Frame& frame, bool more, Time now) {
  if (!recovery_.OnRanges(contents_.ranges, more, now)) return;
  Copy& copy = staged_.store ? staged_ : live_;
  if (&copy == &live_) return ranges_.push_back(frame);
  wire::ApplyFrame(contents_, *copy.store);
  copy.newest = std::max(copy.newest, frame.head.commit);
}

void Replica::OnDigests(const Frame& frame, Time now) {
  // Ranges that wait for a closing delta are no use without it. A baseline can take them as they
  // come.
  if (!ranges_.empty()) return StartBaseline(now);
  state::Store& store = staged_.store ? *staged_.store : *live_.store;
  if (!aside_) store.ScrubAll();
  if (!staged_.store && live_.agrees && store.Digest() != store.head.digest) Diverge(now);
  repairing_ = true;
  recovery_.Fetch(DifferingRanges(frame, store), followed_, frame.head.commit,
                  /*coming=*/false, now);
}

std::vector<state::SlotRange> Replica::DifferingRanges(const Frame& frame, state::Store& store) {
  return aside_ ? std::move(aside_->step.differing) : wire::DifferingRanges(frame, store);
}

// It is no older than the ranges that it would close.
bool Replica::CanTake(const Frame& delta) const {
  if (staged_.store) return delta.head.commit >= staged_.newest;
  return ranges_.empty() || delta.head.commit >= ranges_.back().head.commit;
}

void Replica::OnDelta(const Frame& frame, const Request& request, Time now) {
  if (frame.base > request.base) return Refuse(Unasked());
  if (!CanTake(frame)) return;
  const bool closing = request.kind == RequestKind::kClose;
  if (staged_.store) {
    staged_.chain = request.base;
    Apply(frame, staged_, now);
    return FinishBaseline(now);
  }

  const state::Head before = live_.store->head;
  const bool agreed = live_.agrees;
  BeginChange();
  if (closing) {
    live_.agrees = false;  // The stamps of this delta do not cover what the ranges change.
    live_.chain = request.base;
    for (const Frame& ranges : std::exchange(ranges_, {})) {
      if (!aside_ && Check(ranges, live_)) wire::ApplyFrame(contents_, *live_.store);
    }
    Check(frame, live_);
  }
  const bool comparing = recovery_.Is(RequestKind::kCompare);
  if (comparing && !aside_) live_.store->ScrubAll();
  Apply(frame, live_, now);
  reconnected_ = false;
  if (comparing && !live_.agrees && frame.head.commit == live_.newest) {
    recovery_.Fetch(DifferingRanges(frame, *live_.store), followed_, frame.head.commit,
                    /*coming=*/false, now);
    return EndChange(std::nullopt);
  }
  recovery_.Cancel();
  const bool failed = closing && !live_.agrees;
  if (!failed) ApplyWaiting(now);
  // A patch may not fit a vector that a later frame has shrunk. Then the gap is still open.
  if (frame.head.commit < before.commit && !live_.agrees) live_.chain = request.base;

  const bool changed = !agreed || before.commit != live_.newest;
  std::optional<RepairMethod> repair;
  if (live_.agrees && waiting_.empty()) {
    if (changed) repair = closing ? RepairMethod::kRanges : RepairMethod::kDelta;
    Settle();
  } else if (failed) {
    ++stats_.divergences;
    StartBaseline(recovery_.AfterFault(now));
  } else if (!live_.agrees && live_.complete()) {
    Diverge(now);
  } else {
    CatchUp(now);
  }
  // Even at the same commit, what a reply holds can overwrite damage that was not yet noticed.
  if (changed || closing || !live_.agrees || !contents_.changes.ids.empty())
    return EndChange(repair);
  live_.store->ClearJournals();
}

void Replica::FinishBaseline(Time now) {
  if (!staged_.agrees) {
    ++stats_.divergences;
    status_ = absl::DataLossError(
        "a whole baseline did not match its digest: the sender's memory may be damaged");
    return StartBaseline(recovery_.AfterFault(now));
  }
  ++stats_.baselines;
  Copy old = std::exchange(live_, std::exchange(staged_, {}));
  const std::deque<Frame> waiting = std::move(waiting_);
  Settle();
  ack_due_ = true;
  listener_.OnReplaced(old.store.get());
  Discard(std::move(old));
  for (const Frame& frame : waiting) OnLiveFrame(frame, now);
}

}  // namespace mirrorbus::sync
