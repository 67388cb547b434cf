// A replica's intake and its live frames. Replies are handled in replica_replies.cc.
#include "lib/sync/receive/replica.h"

#include <algorithm>
#include <utility>

namespace mirrorbus::sync {

using wire::Frame;
using wire::FrameKind;

namespace {

constexpr Duration kOffloaderRetry = std::chrono::milliseconds(2);

}  // namespace

Replica::~Replica() {
  if (aside_) offloader_->Cancel();
  aside_.reset();
  Discard(std::move(live_));
  Discard(std::move(staged_));
}

void Replica::Discard(Copy copy) const {
  if (!offloader_ || !copy.store) return;
  const size_t work = wire::WorkOf(*copy.store);
  offloader_->Discard(std::move(copy.store), work);
}

MirrorState Replica::state() const {
  if (refused_epoch_ != 0) return MirrorState::kFailed;
  if (!live_.store)
    return online_ && followed_ == 0 ? MirrorState::kAbsent : MirrorState::kConnecting;
  if (followed() == 0 || source_behind_) return MirrorState::kStale;
  if (recovery_.active() || baseline_requested_ || !live_.agrees) return MirrorState::kRepairing;
  return MirrorState::kVerified;
}

void Replica::Follow(uint64_t epoch, uint64_t last_frame, Time now) {
  if (online_ && epoch == followed_) return;
  Interrupt();
  online_ = true;
  if (epoch == followed_) CountFrames(last_frame);  // Direct frame numbers outlast a connection.
  last_frame_ = last_frame;
  source_behind_ = false;
  followed_ = epoch;
  if (epoch == 0) return;  // A recovery goes on if its epoch comes back.
  if (epoch == refused_epoch_) return recovery_.Cancel();
  reconnected_ = true;
  if (epoch == recovery_.epoch()) return recovery_.Hurry(now);
  refused_epoch_ = 0;
  status_ = absl::OkStatus();
  waiting_.clear();
  waiting_bytes_ = 0;
  if (epoch != live_.epoch()) return StartBaseline(now);
  Discard(std::exchange(staged_, {}));
  ranges_.clear();
  const bool damaged = live_.complete() && !live_.agrees;
  recovery_.Ask(damaged ? RequestKind::kCompare : RequestKind::kDelta, epoch, live_.chain, now);
}

void Replica::GoOffline() {
  Interrupt();
  online_ = false;
}

void Replica::DropReplies() {
  std::erase_if(inbox_, [this](const Piece& frame) {
    if (frame.request != 0) inbox_bytes_ -= frame.total;
    return frame.request != 0;
  });
}

Position Replica::Reopen(bool asks_for_view) {
  const auto has_view = [](const Copy& copy) { return copy.store && copy.store->view; };
  has_view_ = asks_for_view || has_view(live_) || has_view(staged_);
  inbox_.clear();
  inbox_bytes_ = 0;
  heartbeat_.reset();
  Interrupt();
  const bool advancing = aside_ && aside_->store == live_.store.get();
  return {live_.epoch(), std::max(live_.newest, advancing ? aside_->step.frame.head.commit : 0)};
}

void Replica::DropSteps() {
  Interrupt();
  if (has_view_) recovery_.Cancel();
}

void Replica::SwitchPath(Time now) {
  if (std::exchange(online_, false)) Follow(followed_, 0, now);
  switching_ = true;
}

void Replica::LeaveBroadcast() {
  if (!switching_ && last_frame_ && live_.store)
    last_broadcast_ = Position{followed_, *last_frame_};
}

void Replica::CountMissedBroadcast(const state::Head& answer) {
  const std::optional<Position> last = std::exchange(last_broadcast_, std::nullopt);
  if (last && last->epoch == answer.epoch && last->commit < answer.commit)
    stats_.frames_lost += answer.commit - last->commit;
}

bool Replica::Transferring(Time now) const {
  return (staged_.store || !assembler_.held().empty()) && now - last_piece_ < kTransferLife;
}

void Replica::CountFrames(uint64_t last_frame) {
  if (switching_) return;
  const uint64_t counted = last_frame_.value_or(last_frame);
  last_frame_ = std::max(counted, last_frame);
  stats_.frames_lost += *last_frame_ - counted;
}

void Replica::OnPiece(const Piece& piece, size_t header_bytes, Time now) {
  stats_.bytes += header_bytes + piece.bytes.size();
  last_piece_ = now;
  if (piece.request != 0) recovery_.OnProgress(piece.request, now);
  if (switching_ && piece.request == recovery_.last_id()) {
    switching_ = false;
    last_frame_.reset();
  }
  std::optional<Piece> frame = assembler_.Add(piece, now);
  stats_.frames_abandoned = assembler_.abandoned();
  if (!frame) return;
  ++stats_.frames;
  if (piece.request == 0 && piece.number > last_frame_.value_or(0)) {
    CountFrames(piece.number - 1);
    last_frame_ = piece.number;
  }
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
  CountFrames(last_frame);
  heartbeat_ = {position, wants_ack || (heartbeat_ && heartbeat_->wants_ack), freshness};
}

Time Replica::Deadline() const {
  if (offloader_retry_) return *offloader_retry_;
  if (!inbox_.empty() || heartbeat_ || recheck_ || baseline_requested_) return Time();
  return followed() != 0 ? recovery_.Deadline() : kNever;
}

size_t Replica::WorkOf(const Frame& frame, const Request* request) const {
  const state::Store* store = (request != nullptr && staged_.store ? staged_ : live_).store.get();
  const bool scans = wire::SetsView(frame) || frame.kind == FrameKind::kDigests ||
                     (request != nullptr && request->kind == RequestKind::kCompare);
  size_t work = wire::WorkOf(frame) + (scans && store != nullptr ? wire::WorkOf(*store) : 0);
  if (request == nullptr || request->kind != RequestKind::kClose) return work;
  for (const Frame& fetched : ranges_) work += fetched.work;
  return work;
}

// With an offloader it takes one heavy frame, or as many others as come to less.
void Replica::TakeFrames(Time now) {
  size_t work = 0;
  // Frames that arrive from within a callback wait for the next step.
  for (size_t count = inbox_.size(); count > 0 && !inbox_.empty(); --count) {
    if (offloader_ && !offloader_->writable()) return;
    absl::StatusOr<Frame> frame = wire::OpenFrame(inbox_.front().bytes);
    if (offloader_ && frame.ok()) {
      frame->work = WorkOf(*frame, recovery_.Find(inbox_.front().request));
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
    } else if (frame->head.epoch != followed_ || followed_ == refused_epoch_) {
      continue;
    } else if (arrival.request == 0) {
      OnLiveFrame(*frame, now);
    } else if (const Request* request = recovery_.Find(arrival.request)) {
      CountMissedBroadcast(frame->head);
      OnReply(*frame, Request(*request), arrival.more, now);
    } else {
      ack_due_ |= !recovery_.active();  // Tells the source that we need no more answers.
    }
  }
}

Replica::Output Replica::Step(Time now, Duration round_trip) {
  if (!std::exchange(step_unended_, false)) TakeFrames(now);
  Output output;
  if (offloader_ && (!offloader_->writable() || !inbox_.empty())) {
    // A beat or a timer would take what has yet to be applied for lost.
    offloader_retry_ = now + (offloader_->writable() ? Duration::zero() : kOffloaderRetry);
  } else {
    offloader_retry_.reset();
    if (const auto beat = std::exchange(heartbeat_, std::nullopt)) OnHeartbeat(*beat, now);
    const bool following = followed_ != 0 && followed_ == live_.epoch();
    if (std::exchange(recheck_, false) && following && !recovery_.active()) Diverge(now);
    if (std::exchange(baseline_requested_, false) && following && !staged_.store)
      StartBaseline(now);
    if (auto request = followed() != 0 ? recovery_.Due(round_trip, now) : std::nullopt) {
      request->held = assembler_.held();
      output.requests.push_back(*std::move(request));
    }
  }
  if (std::exchange(ack_due_, false) && live_.agrees) {
    const state::Head& head = live_.store->head;
    output.ack = listener_.ToAck({head.epoch, head.commit, head.digest});
  }
  if (!aside_) listener_.OnStepped();
  return output;
}

// False if the frame is to be checked and applied here and now, or has been already.
bool Replica::SetAside(const Frame& frame, const Request* request, Time now) {
  if (aside_ || !Heavy(frame.work)) return false;
  const bool staged = request != nullptr && staged_.store;
  aside_ = std::make_unique<Aside>();
  aside_->store = (staged ? staged_ : live_).store.get();
  ApplyStep& step = aside_->step;
  step.store = aside_->store->Lend([offloader = offloader_.get()] { offloader->Wait(); });
  step.frame = frame;
  step.limits = limits_;
  if (request != nullptr) aside_->request = *request;
  if (request != nullptr && request->kind == RequestKind::kClose && !staged) step.ranges = ranges_;
  step.compares = frame.kind == FrameKind::kDigests ||
                  (request != nullptr && request->kind == RequestKind::kCompare && !staged);
  offloader_->Start(
      this, [&step] { step.Run(); }, [this, now] { OnAsideDone(now); });
  return true;
}

void Replica::Interrupt() {
  if (aside_ && !aside_->done) aside_->interrupted = true;
}

void Replica::OnAsideDone(Time now) {
  ApplyStep& step = aside_->step;
  aside_->done = true;
  const bool kept = aside_->store == live_.store.get() || aside_->store == staged_.store.get();
  if (kept) aside_->store->TakeBack(*step.store);
  contents_ = std::move(step.contents);
  if (!aside_->interrupted) {
    if (const std::optional<ApplyStep::Refusal>& late = step.late_refusal) {
      Refuse(late->cause,
             absl::IsResourceExhausted(late->cause) ? std::optional(late->passed) : std::nullopt);
    }
    if (aside_->request) {
      OnReply(step.frame, *aside_->request, /*more=*/false, now);
    } else {
      OnLiveFrame(step.frame, now);
    }
  } else if (kept && !step.refusal) {
    KeepInterrupted(now);
  }
  Discard({std::move(step.store)});
  aside_.reset();
  step_unended_ = true;
}

// The store has changed, though the recovery that the frame was part of may be over. What was asked
// for since has an earlier base, which is harmless.
void Replica::KeepInterrupted(Time now) {
  const Frame& frame = aside_->step.frame;
  if (aside_->store == staged_.store.get()) {
    if (frame.kind == FrameKind::kDelta) staged_.newest = frame.head.commit;
    return;
  }
  if (aside_->request && aside_->request->kind == RequestKind::kClose) {
    live_.agrees = false;
    live_.chain = aside_->request->base;
  }
  if (frame.kind == FrameKind::kDelta) {
    Apply(frame, live_, now);
  } else if (live_.agrees && live_.store->Digest() != live_.store->head.digest) {
    live_.agrees = false;
    listener_.OnDisturbed();
  }
  recheck_ |= !live_.agrees;
}

size_t Replica::Scrub(size_t budget, Time now) {
  if (!live_.agrees || (offloader_ && offloader_->busy())) return 0;
  const size_t bytes = live_.store->Scrub(budget);
  if (live_.store->Digest() != live_.store->head.digest) Diverge(now);
  return bytes;
}

void Replica::Refuse(absl::Status cause, std::optional<wire::Limit> passed) {
  listener_.OnRefused(cause, passed);
  ++stats_.frames_refused;
  if (refused_epoch_ == 0) status_ = std::move(cause);
}

bool Replica::Check(const Frame& frame, const Copy& copy) {
  absl::Status status;
  if (!aside_ || &frame != &aside_->step.frame) {
    status = wire::CheckFrame(frame, *copy.store, contents_, limits_);
  } else if (const std::optional<ApplyStep::Refusal>& refusal = aside_->step.refusal) {
    status = refusal->cause;
  }
  if (status.ok()) return true;
  const bool over_limit = absl::IsResourceExhausted(status);
  Refuse(std::move(status), over_limit ? std::optional(contents_.passed) : std::nullopt);
  return false;
}

// The frame is the one last checked.
void Replica::Apply(const Frame& frame, Copy& copy, Time now) {
  const bool agreed = copy.agrees;
  const uint64_t newest = copy.newest;
  // The listener may have begun a step on the frame before.
  if (offloader_) offloader_->Finish();
  const bool applied = aside_ && &frame == &aside_->step.frame;
  stats_.stale_refs += applied ? aside_->step.stale_refs : wire::ApplyFrame(contents_, *copy.store);
  copy.store->head = frame.head;
  copy.newest = std::max(newest, frame.head.commit);
  const bool gapless = frame.base <= copy.chain;
  // Past a gap a view may have missed a change of its cells, which no digest would show.
  copy.agrees = frame.head.commit == copy.newest && (gapless || !frame.of_view) &&
                copy.store->Digest() == frame.head.digest;
  if (gapless || copy.agrees) copy.chain = frame.head.commit;
  if (copy.agrees) copy.store->freshness.Update(frame.freshness);
  if (&copy != &live_) return;
  ack_due_ = true;
  if (!agreed || !gapless || !copy.agrees) {
    listener_.OnDisturbed();
  } else if (frame.head.commit > newest) {
    listener_.OnAdvanced(frame, contents_.changes, now);
  }
}

void Replica::BeginChange() { live_.store->SetJournaling(listener_.WantsOldValues()); }

void Replica::EndChange(std::optional<RepairMethod> repair) {
  if (repair) ++stats_.repairs;
  if (repair == RepairMethod::kRanges) ++stats_.range_repairs;
  listener_.OnChanged(repair);
  live_.store->ClearJournals();
}

void Replica::Wait(const Frame& frame) {
  if (Heavy(frame.work)) return;  // It is asked for again, when it can be set aside.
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

// After a reply, which may be older than live frames that overtook it.
void Replica::ApplyWaiting(Time now) {
  for (const Frame& frame : waiting_) {
    if (frame.head.commit <= live_.store->head.commit) continue;
    if (hold_on_gap_ && frame.base > live_.chain) continue;
    if (Check(frame, live_)) Apply(frame, live_, now);
  }
  while (!waiting_.empty() && waiting_.front().head.commit <= live_.chain) {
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
  if (recovery_.active() && !recovery_.Is(RequestKind::kDelta)) return Wait(frame);
  if (frame.head.epoch != live_.epoch()) return;
  if (frame.head.commit < live_.newest || (frame.head.commit == live_.newest && live_.complete())) {
    ack_due_ = true;  // Our last ack may have been lost.
    return;
  }
  const bool gap = frame.base > live_.chain;
  if (gap && Heavy(frame.work)) return CatchUp(now);
  if (SetAside(frame, nullptr, now)) return;
  if (!Check(frame, live_)) return CatchUp(now);
  if (gap) Wait(frame);
  if (gap && hold_on_gap_) return CatchUp(now);

  BeginChange();
  Apply(frame, live_, now);
  ApplyWaiting(now);
  std::optional<RepairMethod> repair;
  if (live_.agrees && waiting_.empty()) {
    if (!reconnected_ && repairing_) repair = RepairMethod::kDelta;
    if (!reconnected_) Settle();
  } else if (!live_.agrees && live_.complete()) {
    Diverge(now);
  } else {
    CatchUp(now);
  }
  EndChange(repair);
}

void Replica::OnHeartbeat(const Heartbeat& beat, Time now) {
  const Position& source = beat.position;
  if (!live_.store || source.epoch != live_.epoch() || source.epoch != followed_) return;
  if (live_.agrees && source.commit == live_.newest && source.digest == live_.store->head.digest)
    live_.store->freshness.Update(beat.freshness);
  if (source_behind_ && source.commit >= live_.newest) recovery_.Hurry(now);
  if (recovery_.active()) return;
  if (source.commit > live_.newest) return CatchUp(now);
  if (source.commit == live_.newest && source.digest != live_.store->Digest()) return Diverge(now);
  ack_due_ |= beat.wants_ack;
}

void Replica::CatchUp(Time now) {
  repairing_ = true;
  if (!recovery_.active()) recovery_.Ask(RequestKind::kDelta, followed_, live_.chain, now);
}

void Replica::Diverge(Time now) {
  ++stats_.divergences;
  repairing_ = true;
  live_.agrees = false;
  listener_.OnDisturbed();
  // Whatever else is under way ends in a check of its own.
  const bool busy = recovery_.active() && !recovery_.Is(RequestKind::kDelta);
  if (followed_ == live_.epoch() && !busy) {
    recovery_.Ask(RequestKind::kCompare, followed_, live_.chain, recovery_.AfterFault(now));
  }
}

void Replica::StartBaseline(Time at) {
  Discard(std::exchange(staged_, {}));
  ranges_.clear();
  recovery_.Ask(RequestKind::kBaseline, followed_, followed_ == live_.epoch() ? live_.newest : 0,
                at);
}

void Replica::Settle() {
  recovery_.Cancel();
  waiting_.clear();
  waiting_bytes_ = 0;
  reconnected_ = source_behind_ = repairing_ = false;
  if (!status_.ok()) status_ = absl::OkStatus();
}

}  // namespace mirrorbus::sync
