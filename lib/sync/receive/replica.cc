#include "lib/sync/receive/replica.h"

#include <algorithm>
#include <utility>

#include "schemas/invariant.h"

namespace mirrorbus::sync {

using wire::Frame;
using wire::FrameKind;

namespace {

absl::Status NotRequestedError() {
  return absl::InvalidArgumentError("bad frame: not what was asked for");
}

}  // namespace

Replica::~Replica() {
  if (offloaded_) offloader_->Cancel();
  offloaded_.reset();
  Discard(std::move(live_));
  Discard(std::move(staged_));
}

void Replica::Discard(TrackedStore copy) const {
  if (!offloader_ || !copy.store) return;
  const size_t work = wire::WorkOf(*copy.store);
  offloader_->Discard(std::move(copy.store), work);
}

MirrorState Replica::state() const {
  if (state_.phase == ReplicaPhase::kRefused) return MirrorState::kFailed;
  if (!live_.store)
    return state_.source == SourceState::kEmpty ? MirrorState::kAbsent : MirrorState::kConnecting;
  if (state_.source != SourceState::kServing) return MirrorState::kStale;
  if (requests_.active() || baseline_requested_ || !live_.verified) return MirrorState::kRepairing;
  return MirrorState::kVerified;
}

void Replica::CheckInvariants() const {
  MB_INVARIANT(!online() || (state_.source == SourceState::kEmpty) == (followed_ == 0));
  MB_INVARIANT((state_.phase == ReplicaPhase::kRefused) == (refused_epoch_ != 0));
  MB_INVARIANT(refused_epoch_ == 0 || !status_.ok());
  MB_INVARIANT(!live_.verified || (live_.complete() && live_.store->head.commit == live_.newest));
  MB_INVARIANT(!staged_.store || fetched_ranges_.empty());
  MB_INVARIANT(inbox_.size() <= kMaxQueuedFrames && (!inbox_.empty() || inbox_bytes_ == 0));
  MB_INVARIANT(waiting_.size() <= kMaxQueuedFrames && waiting_.empty() == (waiting_bytes_ == 0));
}

void Replica::Follow(uint64_t epoch, uint64_t last_frame, Time now) {
  if (online() && epoch == followed_) return;
  InterruptOffload();
  // In the direct wiring, frame numbers go on from one connection to the next.
  if (epoch == followed_) losses_.OnSentUpTo(last_frame);
  losses_.Restart(last_frame);
  followed_ = epoch;
  // The open request is kept, in case its epoch comes back.
  if (epoch == 0) return Transition(ReplicaEvent::kOfferedNothing);
  if (epoch == refused_epoch_) {
    Transition(ReplicaEvent::kOfferedRefusedEpoch);
    return requests_.Cancel();
  }
  Transition(ReplicaEvent::kOfferedEpoch);
  if (epoch == requests_.epoch()) return requests_.RepeatNow(now);
  refused_epoch_ = 0;
  status_ = absl::OkStatus();
  waiting_.clear();
  waiting_bytes_ = 0;
  if (epoch != live_.epoch()) return StartBaseline(now);
  Discard(std::exchange(staged_, {}));
  fetched_ranges_.clear();
  const bool damaged = live_.complete() && !live_.verified;
  requests_.Ask(damaged ? RequestKind::kCompare : RequestKind::kDelta, epoch, live_.gapless_to,
                now);
}

void Replica::GoOffline() {
  InterruptOffload();
  Transition(ReplicaEvent::kDisconnected);
}

void Replica::DropReplies() {
  std::erase_if(inbox_, [this](const Piece& frame) {
    if (frame.request != 0) inbox_bytes_ -= frame.total;
    return frame.request != 0;
  });
}

Position Replica::Reopen(bool asks_for_view) {
  const auto has_view = [](const TrackedStore& copy) { return copy.store && copy.store->view; };
  has_view_ = asks_for_view || has_view(live_) || has_view(staged_);
  inbox_.clear();
  inbox_bytes_ = 0;
  heartbeat_.reset();
  InterruptOffload();
  const bool advancing = offloaded_ && offloaded_->store == live_.store.get();
  return {live_.epoch(),
          std::max(live_.newest, advancing ? offloaded_->step.frame.head.commit : 0)};
}

void Replica::DropSteps() {
  InterruptOffload();
  if (has_view_) requests_.Cancel();
}

void Replica::SwitchPath(Time now) {
  if (online()) {
    GoOffline();
    Follow(followed_, 0, now);
  }
  losses_.BeginSwitch();
}

void Replica::LeaveBroadcast() {
  if (live_.store) losses_.LeaveBroadcast(followed_);
}

bool Replica::Transferring(Time now) const {
  return (staged_.store || !assembler_.held().empty()) && now - last_piece_ < kTransferLife;
}

void Replica::OnPiece(const Piece& piece, size_t header_bytes, Time now) {
  stats_.bytes += header_bytes + piece.bytes.size();
  last_piece_ = now;
  if (piece.request != 0) requests_.OnProgress(piece.request, now);
  if (piece.request == requests_.last_id()) losses_.EndSwitch();
  std::optional<Piece> frame = assembler_.Add(piece, now);
  stats_.frames_abandoned = assembler_.abandoned();
  if (!frame) return;
  ++stats_.frames;
  if (piece.request == 0) losses_.OnLiveFrame(piece.number);
  while (inbox_.size() >= kMaxQueuedFrames || inbox_bytes_ > kMaxQueuedBytes) {
    inbox_bytes_ -= inbox_.front().total;
    inbox_.pop_front();
    ++stats_.frames_dropped;
  }
  inbox_bytes_ += frame->total;
  inbox_.push_back(*std::move(frame));
}

void Replica::OnBeat(const Position& position, uint64_t last_frame, bool wants_ack,
                     const state::Freshness& freshness) {
  if (position.epoch != followed_ || followed_ == 0) return;
  losses_.OnSentUpTo(last_frame);
  heartbeat_ = {position, wants_ack || (heartbeat_ && heartbeat_->wants_ack), freshness};
}

Time Replica::Deadline() const {
  if (offloader_retry_) return *offloader_retry_;
  if (!inbox_.empty() || heartbeat_ || recheck_ || baseline_requested_) return Time();
  return followed() != 0 ? requests_.Deadline() : kNever;
}

size_t Replica::WorkOf(const Frame& frame, const Request* request) const {
  const state::Store* store = (request != nullptr && staged_.store ? staged_ : live_).store.get();
  const bool scans = frame.kind == FrameKind::kDigests ||
                     (request != nullptr && request->kind == RequestKind::kCompare);
  size_t work = wire::WorkOf(frame);
  if (store != nullptr)
    work += wire::WorkOfViewChange(frame, *store) + (scans ? wire::WorkOf(*store) : 0);
  if (request == nullptr || request->kind != RequestKind::kClose) return work;
  for (const Frame& fetched : fetched_ranges_) work += fetched.work;
  return work;
}

// With an offloader, one call takes one heavy frame, or light frames that together are not heavy.
void Replica::TakeFrames(Time now) {
  size_t work = 0;
  // Frames that arrive from within a callback wait for the next step.
  for (size_t count = inbox_.size(); count > 0 && !inbox_.empty(); --count) {
    if (offloader_ && !offloader_->writable()) return;
    absl::StatusOr<Frame> frame = wire::OpenFrame(inbox_.front().bytes);
    if (offloader_ && frame.ok()) {
      frame->work = WorkOf(*frame, requests_.Find(inbox_.front().request));
      if (work != 0 && Heavy(work + frame->work)) return offloader_->AskForTurn();
      work += frame->work;
    }
    const Piece arrival = std::move(inbox_.front());
    inbox_.pop_front();
    inbox_bytes_ -= arrival.total;
    if (frame.ok()) frame->freshness = arrival.freshness;
    if (!frame.ok()) {
      Refuse(frame.status());
    } else if (frame->of_view && !listener_.TakesViews()) {
      Refuse(absl::InvalidArgumentError("bad frame: a publisher sent a view"));
    } else if (frame->trailing_from != 0 && !listener_.TakesTiers()) {
      Refuse(absl::InvalidArgumentError("bad frame: a relay's stream has no tiers"));
    } else if (frame->head.epoch != followed_ || followed_ == 0 || followed_ == refused_epoch_) {
      continue;
    } else if (arrival.request == 0) {
      OnLiveFrame(*frame, now);
    } else if (const Request* request = requests_.Find(arrival.request)) {
      losses_.OnReply(frame->head.epoch, frame->head.commit);
      OnReply(*frame, Request(*request), arrival.more, now);
    } else {
      ack_due_ |= !requests_.active();  // Tells the source that we need no more answers.
    }
  }
}

Replica::Output Replica::Step(Time now, Duration round_trip) {
  if (!std::exchange(offload_just_ended_, false)) TakeFrames(now);
  Output output;
  if (offloader_ && (!offloader_->writable() || !inbox_.empty())) {
    // Beats and timers wait, since they would treat frames that are not applied yet as lost.
    offloader_retry_ = now + (offloader_->writable() ? Duration::zero() : kOffloaderRetry);
  } else {
    offloader_retry_.reset();
    if (const auto beat = std::exchange(heartbeat_, std::nullopt)) OnHeartbeat(*beat, now);
    const bool following = followed_ != 0 && followed_ == live_.epoch();
    if (std::exchange(recheck_, false) && following && !requests_.active()) OnDivergence(now);
    if (std::exchange(baseline_requested_, false) && following && !staged_.store)
      StartBaseline(now);
    if (auto request = followed() != 0 ? requests_.Due(round_trip, now) : std::nullopt) {
      request->held = assembler_.held();
      output.requests.push_back(*std::move(request));
    }
  }
  if (std::exchange(ack_due_, false) && live_.verified) {
    const state::Head& head = live_.store->head;
    output.ack = listener_.ToAck(
        {head.epoch, head.commit, head.digest - live_.store->tiers.trailing_digest});
  }
  // A broker keeps no row between steps. A large store is repacked with its next heavy frame.
  if (offloader_ && !offloader_->busy() && !offloaded_ && live_.store &&
      live_.store->NeedsRepack() && !Heavy(wire::kWorkPerWholeEntity * live_.store->entities())) {
    live_.store->Repack();
  }
  CheckInvariants();
  if (!offloaded_) listener_.OnStepped();
  return output;
}

// Starts applying a heavy frame on the offloader. False if the frame is light, or is the one that
// the offloader has just applied.
bool Replica::Offload(const Frame& frame, const Request* request, Time now) {
  if (offloaded_ || !Heavy(frame.work)) return false;
  const bool staged = request != nullptr && staged_.store;
  offloaded_ = std::make_unique<OffloadedFrame>();
  offloaded_->store = (staged ? staged_ : live_).store.get();
  ApplyStep& step = offloaded_->step;
  step.store = offloaded_->store->Lend([offloader = offloader_.get()] { offloader->Wait(); });
  step.frame = frame;
  step.limits = limits_;
  if (request != nullptr) offloaded_->request = *request;
  if (request != nullptr && request->kind == RequestKind::kClose && !staged)
    step.ranges = fetched_ranges_;
  step.compares = frame.kind == FrameKind::kDigests ||
                  (request != nullptr && request->kind == RequestKind::kCompare && !staged);
  offloader_->Start(
      this, [&step] { step.Run(); }, [this, now] { OnOffloadDone(now); });
  return true;
}

void Replica::InterruptOffload() {
  if (offloaded_) offloaded_->interrupted = true;
}

void Replica::OnOffloadDone(Time now) {
  ApplyStep& step = offloaded_->step;
  const bool kept =
      offloaded_->store == live_.store.get() || offloaded_->store == staged_.store.get();
  if (kept) offloaded_->store->TakeBack(*step.store);
  contents_ = std::move(step.contents);
  if (!offloaded_->interrupted) {
    if (const std::optional<ApplyStep::CheckFailure>& late = step.late_refusal) {
      Refuse(late->cause,
             absl::IsResourceExhausted(late->cause) ? std::optional(late->passed) : std::nullopt);
    }
    if (offloaded_->request) {
      OnReply(step.frame, *offloaded_->request, /*more=*/false, now);
    } else {
      OnLiveFrame(step.frame, now);
    }
  } else if (kept && !step.refusal) {
    KeepInterrupted(now);
  }
  Discard({std::move(step.store)});
  offloaded_.reset();
  offload_just_ended_ = true;
}

// Records an offloaded frame that has changed the store, though its request may have ended
// meanwhile. A request made since then has a base before this frame, which is harmless.
void Replica::KeepInterrupted(Time now) {
  const Frame& frame = offloaded_->step.frame;
  if (offloaded_->store == staged_.store.get()) {
    if (frame.kind == FrameKind::kDelta) staged_.newest = frame.head.commit;
    return;
  }
  if (offloaded_->request && offloaded_->request->kind == RequestKind::kClose) {
    live_.verified = false;
    live_.gapless_to = offloaded_->request->base;
  }
  if (frame.kind == FrameKind::kDelta) {
    Apply(frame, live_, now);
  } else if (live_.verified && live_.store->Digest() != live_.store->head.digest) {
    live_.verified = false;
    listener_.OnDisturbed();
  }
  recheck_ |= !live_.verified;
}

size_t Replica::Scrub(size_t budget, Time now) {
  if (!live_.verified || (offloader_ && offloader_->busy())) return 0;
  const size_t bytes = live_.store->Scrub(budget);
  if (live_.store->Digest() != live_.store->head.digest) OnDivergence(now);
  return bytes;
}

void Replica::Refuse(absl::Status cause, std::optional<wire::Limit> passed) {
  listener_.OnRefused(cause, passed);
  ++stats_.frames_refused;
  if (refused_epoch_ == 0) status_ = std::move(cause);
}

bool Replica::Check(const Frame& frame, const TrackedStore& copy) {
  absl::Status status;
  if (!offloaded_ || &frame != &offloaded_->step.frame) {
    status = wire::CheckFrame(frame, *copy.store, contents_, limits_);
  } else if (const std::optional<ApplyStep::CheckFailure>& refusal = offloaded_->step.refusal) {
    status = refusal->cause;
  }
  if (status.ok()) return true;
  const bool over_limit = absl::IsResourceExhausted(status);
  Refuse(std::move(status), over_limit ? std::optional(contents_.passed) : std::nullopt);
  return false;
}

// `frame` must be the one that Check saw last, since `contents_` describes it.
void Replica::Apply(const Frame& frame, TrackedStore& copy, Time now) {
  const bool was_verified = copy.verified;
  const uint64_t newest = copy.newest;
  // The listener may have started a step of its own for the previous frame.
  if (offloader_) offloader_->Finish();
  const bool applied = offloaded_ && &frame == &offloaded_->step.frame;
  const bool gapless = frame.base <= copy.gapless_to;
  stats_.stale_refs +=
      applied ? offloaded_->step.stale_refs
              : wire::ApplyFrame(contents_, *copy.store, {!gapless, listener_.MakesSections()});
  copy.store->SetHead(frame.head, frame.trailing_from);
  copy.newest = std::max(newest, frame.head.commit);
  // Past a gap a view may have missed a change of its cells, which no digest would show.
  copy.verified = frame.head.commit == copy.newest && (gapless || !frame.of_view) &&
                  copy.store->Digest() == copy.store->head.digest;
  if (gapless || copy.verified) copy.gapless_to = frame.head.commit;
  if (copy.verified) copy.store->freshness.Update(frame.freshness);
  if (&copy != &live_) return;
  ack_due_ = true;
  if (!was_verified || !gapless || !copy.verified) {
    listener_.OnDisturbed();
  } else if (frame.head.commit > newest) {
    listener_.OnAdvanced(frame, contents_.changes, now);
  }
}

void Replica::BeginChange() {
  live_.store->SetJournaling(listener_.WantsOldValues());
  listener_.BeforeChange();
}

void Replica::EndChange(std::optional<RepairMethod> repair) {
  if (repair) ++stats_.repairs;
  if (repair == RepairMethod::kRanges) ++stats_.range_repairs;
  listener_.OnChanged(repair);
  live_.store->ClearJournals();
}

void Replica::QueueUntilReply(const Frame& frame) {
  if (Heavy(frame.work)) return;  // Its commits will come in a reply, which can be offloaded.
  const auto place = std::partition_point(
      waiting_.begin(), waiting_.end(),
      [&](const Frame& other) { return other.head.commit <= frame.head.commit; });
  waiting_bytes_ += frame.body.size();
  waiting_.insert(place, frame);
  while (waiting_.size() > kMaxQueuedFrames ||
         (waiting_bytes_ > kMaxQueuedBytes && waiting_.size() > 1)) {
    waiting_bytes_ -= waiting_.front().body.size();
    waiting_.pop_front();
    ++stats_.frames_dropped;
  }
}

// Applies the queued live frames, which may be newer than the reply that they overtook.
void Replica::ApplyWaiting(Time now) {
  for (const Frame& frame : waiting_) {
    if (frame.head.commit <= live_.store->head.commit) continue;
    if ((hold_on_gap_ && frame.base > live_.gapless_to) || live_.TooEarlyFor(frame)) continue;
    if (Check(frame, live_)) Apply(frame, live_, now);
  }
  while (!waiting_.empty() && waiting_.front().head.commit <= live_.gapless_to) {
    waiting_bytes_ -= waiting_.front().body.size();
    waiting_.pop_front();
  }
}

void Replica::OnLiveFrame(const Frame& frame, Time now) {
  if (frame.head.epoch != followed_) return;
  if (frame.kind == FrameKind::kMark) {
    const Position position{frame.head.epoch, frame.head.commit, frame.head.digest};
    return OnHeartbeat({position, true, frame.freshness}, now);
  }
  if (frame.kind != FrameKind::kDelta)
    return Refuse(absl::InvalidArgumentError("bad frame: a reply that nobody asked for"));
  if (requests_.active() && !requests_.Is(RequestKind::kDelta)) return QueueUntilReply(frame);
  if (frame.head.epoch != live_.epoch()) return;
  if (frame.head.commit < live_.newest || (frame.head.commit == live_.newest && live_.complete())) {
    ack_due_ = true;  // Our last ack may have been lost.
    return;
  }
  const bool gap = frame.base > live_.gapless_to;
  if (gap && Heavy(frame.work)) return CatchUp(now);
  if (Offload(frame, nullptr, now)) return;
  if (!Check(frame, live_)) return CatchUp(now);
  const bool held = (gap && hold_on_gap_) || live_.TooEarlyFor(frame);
  if (gap || held) QueueUntilReply(frame);
  if (held) return CatchUp(now);

  BeginChange();
  Apply(frame, live_, now);
  ApplyWaiting(now);
  std::optional<RepairMethod> repair;
  if (live_.verified && waiting_.empty()) {
    if (state_.phase == ReplicaPhase::kRepairing) repair = RepairMethod::kDelta;
    if (state_.phase != ReplicaPhase::kJoining) EndRecovery();
  } else if (!live_.verified && live_.complete()) {
    OnDivergence(now);
  } else {
    CatchUp(now);
  }
  EndChange(repair);
}

void Replica::OnHeartbeat(const PendingBeat& beat, Time now) {
  const Position& source = beat.position;
  if (!live_.store || source.epoch != live_.epoch() || source.epoch != followed_) return;
  const uint64_t digest = source.digest + live_.store->tiers.trailing_digest;
  if (live_.verified && source.commit == live_.newest && digest == live_.store->head.digest)
    live_.store->freshness.Update(beat.freshness);
  if (state_.source == SourceState::kBehind && source.commit >= live_.newest)
    requests_.RepeatNow(now);
  if (requests_.active()) return;
  if (source.commit > live_.newest) return CatchUp(now);
  if (source.commit == live_.newest && digest != live_.store->Digest()) return OnDivergence(now);
  ack_due_ |= beat.wants_ack;
}

void Replica::CatchUp(Time now) {
  Transition(ReplicaEvent::kFaultFound);
  if (!requests_.active()) requests_.Ask(RequestKind::kDelta, followed_, live_.gapless_to, now);
}

void Replica::OnDivergence(Time now) {
  ++stats_.divergences;
  Transition(ReplicaEvent::kFaultFound);
  live_.verified = false;
  listener_.OnDisturbed();
  // Any request but one for a delta already ends by comparing digests.
  const bool busy = requests_.active() && !requests_.Is(RequestKind::kDelta);
  if (followed_ == live_.epoch() && !busy) {
    requests_.Ask(RequestKind::kCompare, followed_, live_.gapless_to, requests_.AfterFault(now));
  }
}

void Replica::StartBaseline(Time at) {
  Discard(std::exchange(staged_, {}));
  fetched_ranges_.clear();
  requests_.Ask(RequestKind::kBaseline, followed_, followed_ == live_.epoch() ? live_.newest : 0,
                at);
}

void Replica::EndRecovery() {
  requests_.Cancel();
  waiting_.clear();
  waiting_bytes_ = 0;
  Transition(ReplicaEvent::kVerified);
  if (!status_.ok()) status_ = absl::OkStatus();
}

// ---- Replies. Recovery tries a delta, then the ranges that differ, then a baseline.

// If a reply is refused or of no use, its request stays open and is repeated.
void Replica::OnReply(const Frame& frame, const Request& request, bool more, Time now) {
  // Within an epoch a mirror never moves back. An old reply is applied only if queued live frames
  // then bring the store forward again.
  if (frame.head.epoch == live_.epoch() && frame.head.commit < live_.newest) {
    const bool overtaken = frame.kind == FrameKind::kDelta && !staged_.store &&
                           frame.head.commit >= live_.gapless_to && !waiting_.empty() &&
                           waiting_.back().head.commit >= live_.newest;
    if (!overtaken) {
      return Transition(frame.kind == FrameKind::kMark ? ReplicaEvent::kReplyTooOld
                                                       : ReplicaEvent::kReplyCurrent);
    }
  }
  if (frame.head.epoch == live_.epoch() && frame.head.commit > live_.newest &&
      frame.head.published < live_.store->head.published) {
    // A view's step numbers keep rising even when the source's copy of the topic is older.
    return Transition(ReplicaEvent::kReplyTooOld);
  }
  Transition(ReplicaEvent::kReplyCurrent);
  const bool fetching = request.kind == RequestKind::kRanges;
  const bool starting = request.kind == RequestKind::kBaseline;
  if (frame.kind == FrameKind::kMark) {
    // The source is behind the commit at which the transfer began, so it cannot finish it.
    return StartBaseline(requests_.AfterFault(now));
  }
  if (starting != (frame.kind == FrameKind::kBaseline) ||
      fetching != (frame.kind == FrameKind::kRanges)) {
    // The frames of a stream share a request id, so one of the wrong kind may only be out of order.
    if (!starting && !fetching && request.kind != RequestKind::kClose) Refuse(NotRequestedError());
    return;
  }
  if (starting) return OnBaseline(frame, more, now);
  // A repeated request can have two answers. Frames of the one that does not fit are ignored.
  if (fetching && frame.head.commit < request.base) return;
  if (request.kind == RequestKind::kClose && frame.base > request.base) return;
  const bool used = frame.kind == FrameKind::kDelta ? frame.base <= request.base && CanTake(frame)
                                                    : !fetching && fetched_ranges_.empty();
  if (used && Offload(frame, &request, now)) return;
  if (!Check(frame, staged_.store ? staged_ : live_)) return;
  if (fetching) return OnRanges(frame, more, now);
  if (frame.kind == FrameKind::kDigests) return OnDigests(frame, now);
  OnDelta(frame, request, now);
}

void Replica::OnBaseline(const Frame& frame, bool more, Time now) {
  absl::StatusOr<wire::BaselineStart> start = wire::ReadOrigin(frame, limits_);
  if (!start.ok()) return Refuse(start.status());
  if (absl::Status accepted = listener_.Accept(*start->store); !accepted.ok()) {
    status_ = std::move(accepted);
    refused_epoch_ = followed_;
    Transition(ReplicaEvent::kTypesRefused);
    return requests_.Cancel();
  }
  TrackedStore copy{std::move(start->store)};
  if (!Check(frame, copy)) return;
  if (!RemoveRanges(start->slots, contents_.ranges)) return Refuse(NotRequestedError());
  Discard(std::exchange(staged_, std::move(copy)));
  Apply(frame, staged_, now);
  if (start->slots.empty()) return FinishBaseline(now);
  requests_.Fetch(std::move(start->slots), followed_, frame.head.commit, more, now);
}

void Replica::OnRanges(const Frame& frame, bool more, Time now) {
  if (!requests_.OnRanges(contents_.ranges, more, now)) return;
  if (!staged_.store) return fetched_ranges_.push_back(frame);
  wire::ApplyFrame(contents_, *staged_.store);
  staged_.newest = std::max(staged_.newest, frame.head.commit);
}

void Replica::OnDigests(const Frame& frame, Time now) {
  // The source has no closing delta for the fetched ranges. A baseline applies ranges as they come,
  // so it can finish where they cannot.
  if (!fetched_ranges_.empty()) return StartBaseline(now);
  state::Store& store = staged_.store ? *staged_.store : *live_.store;
  if (!offloaded_) store.ScrubAll();
  if (!staged_.store && live_.verified && store.Digest() != store.head.digest) OnDivergence(now);
  Transition(ReplicaEvent::kFaultFound);
  requests_.Fetch(DifferingRanges(frame, store), followed_, frame.head.commit,
                  /*already_coming=*/false, now);
}

std::vector<state::SlotRange> Replica::DifferingRanges(const Frame& frame, state::Store& store) {
  return offloaded_ ? std::move(offloaded_->step.differing) : wire::DifferingRanges(frame, store);
}

// A delta can close a transfer only if it is no older than the ranges that were fetched.
bool Replica::CanTake(const Frame& delta) const {
  // A live frame that was cut off is finished as the reply to a request for a delta.
  if (delta.trailing_from != 0)
    return requests_.Is(RequestKind::kDelta) && !live_.TooEarlyFor(delta);
  if (staged_.store) return delta.head.commit >= staged_.newest;
  return fetched_ranges_.empty() || delta.head.commit >= fetched_ranges_.back().head.commit;
}

void Replica::OnDelta(const Frame& frame, const Request& request, Time now) {
  if (frame.base > request.base) return Refuse(NotRequestedError());
  if (!CanTake(frame)) return;
  const bool closing = request.kind == RequestKind::kClose;
  if (staged_.store) {
    staged_.gapless_to = request.base;
    Apply(frame, staged_, now);
    return FinishBaseline(now);
  }

  const state::Head before = live_.store->head;
  const bool was_verified = live_.verified;
  BeginChange();
  if (closing) {
    live_.verified = false;  // The stamps of this delta do not cover what the ranges change.
    live_.gapless_to = request.base;
    for (const Frame& ranges : std::exchange(fetched_ranges_, {})) {
      if (!offloaded_ && Check(ranges, live_)) wire::ApplyFrame(contents_, *live_.store);
    }
    Check(frame, live_);
  }
  const bool comparing = requests_.Is(RequestKind::kCompare);
  if (comparing && !offloaded_) live_.store->ScrubAll();
  Apply(frame, live_, now);
  Transition(ReplicaEvent::kReplyApplied);
  if (comparing && !live_.verified && frame.head.commit == live_.newest) {
    requests_.Fetch(DifferingRanges(frame, *live_.store), followed_, frame.head.commit,
                    /*already_coming=*/false, now);
    return EndChange(std::nullopt);
  }
  requests_.Cancel();
  const bool failed = closing && !live_.verified;
  if (!failed) ApplyWaiting(now);
  // A patch may not fit a vector that a later frame has shrunk. Then the gap is still open.
  if (frame.head.commit < before.commit && !live_.verified) live_.gapless_to = request.base;

  const bool changed = !was_verified || before.commit != live_.newest;
  std::optional<RepairMethod> repair;
  if (live_.verified && waiting_.empty()) {
    if (changed) repair = closing ? RepairMethod::kRanges : RepairMethod::kDelta;
    EndRecovery();
  } else if (failed) {
    ++stats_.divergences;
    StartBaseline(requests_.AfterFault(now));
  } else if (!live_.verified && live_.complete()) {
    OnDivergence(now);
  } else {
    CatchUp(now);
  }
  // Even at the same commit, what a reply holds can overwrite damage that was not yet noticed.
  if (changed || closing || !live_.verified || !contents_.changes.ids.empty())
    return EndChange(repair);
  live_.store->ClearJournals();
}

void Replica::FinishBaseline(Time now) {
  if (!staged_.verified) {
    ++stats_.divergences;
    status_ = absl::DataLossError(
        "a whole baseline did not match its digest: the sender's memory may be damaged");
    return StartBaseline(requests_.AfterFault(now));
  }
  ++stats_.baselines;
  TrackedStore old = std::exchange(live_, std::exchange(staged_, {}));
  const std::deque<Frame> waiting = std::move(waiting_);
  EndRecovery();
  ack_due_ = true;
  listener_.OnReplaced(old.store.get());
  Discard(std::move(old));
  for (const Frame& frame : waiting) OnLiveFrame(frame, now);
}

}  // namespace mirrorbus::sync
