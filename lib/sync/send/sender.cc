#include "lib/sync/send/sender.h"

#include <algorithm>

#include "schemas/invariant.h"

namespace mirrorbus::sync {
namespace {

// The rest of a narrow link is for envelopes, and lets any queue drain.
constexpr double kTieredShareOfLink = 0.9;

}  // namespace

Sender::Counters& Sender::Counters::operator+=(const Counters& other) {
  frames += other.frames;
  bytes += other.bytes;
  conflated += other.conflated;
  resends += other.resends;
  repairs += other.repairs;
  baselines += other.baselines;
  divergences += other.divergences;
  requests_dropped += other.requests_dropped;
  return *this;
}

Sender::Sender(FrameSource& source, uint64_t id, Duration min_interval,
               std::shared_ptr<KeptFrames> kept)
    : source_(source),
      id_(id),
      min_interval_(min_interval),
      kept_(kept ? std::move(kept) : std::make_shared<KeptFrames>()) {}

void Sender::OnRequest(Request request, uint64_t message, uint64_t seen) {
  if (message < request_message_) return;  // A newer request overtook this one.
  request_message_ = message;
  // A repeat is ignored until the receiver has read past the whole answer, which shows it was lost.
  const bool answering = rest_ || (!outgoing_.done() && outgoing_.whole().request == answered_);
  if (request.id == answered_ && (answering || seen < answer_message_)) return;
  if (request_ && request_->id != request.id) ++counters_.requests_dropped;
  request_ = std::move(request);
}

bool Sender::OnAck(const Position& ack, Time now) {
  if (!current() || ack.epoch != sent_.epoch || ack.commit > source_.head().commit) return true;
  if (source_.DigestAt(ack.commit).value_or(ack.digest) != ack.digest) {
    ++counters_.divergences;
    return false;
  }
  confirmed_ = std::max(confirmed_, ack.commit);
  const bool idle = !request_ && !rest_ && outgoing_.done();
  const bool was_live = live();
  state_ = NextState(state_, idle ? SenderEvent::kAckedIdle : SenderEvent::kAckedBusy);
  if (live() && !was_live) {
    sent_ = ack;
    base_ = ack.commit;
  }
  base_ = std::max(base_, std::min(ack.commit, sent_.commit));
  if (live() && (outgoing_.done() || ack.commit < sent_.commit)) kept_->OnAck(ack);
  // A frame that is still going out stays in the window.
  const size_t keep = outgoing_.done() ? 0 : 1;
  while (unacked_.size() > keep && unacked_.front().commit <= ack.commit) {
    if (distant_acks_)
      quickest_ack_ = std::min(quickest_ack_.value_or(kMostAckTime), now - unacked_.front().sent);
    unacked_.pop_front();
    timer_start_ = now;
    retry_.Reset();
  }
  return true;
}

void Sender::SetMinInterval(Duration min_interval) {
  // The receiver counts frames from 1 whenever pushes begin.
  if (std::exchange(min_interval_, min_interval) == kNoPushes) last_frame_ = 0;
}

bool Sender::window_open() const {
  if (unacked_.size() < kWindowFrames && unacked_bytes() < kWindowBytes) return true;
  const auto recent = std::ranges::partition_point(
      unacked_, [this](const UnackedFrame& frame) { return frame.sent <= in_flight_since_; });
  const uint64_t bytes_end = recent == unacked_.end() ? counters_.bytes : recent->bytes_before;
  return unacked_.size() < kMaxUnackedFrames &&
         static_cast<size_t>(recent - unacked_.begin()) < kWindowFrames &&
         bytes_end - unacked_.front().bytes_before < kWindowBytes;
}

bool Sender::CanPush() const {
  return pushing() &&
         (sent_.commit < source_.head().commit ||
          (source_.tiered() && source_.NextTieredPush(sent_.commit) != kNever)) &&
         window_open() && !source_.WaitsForOffloader() && !source_.lags();
}

// A new request cuts short whatever is going out. Requests wait for the source's first commit.
bool Sender::CanReply() const {
  return (request_ || (rest_ && outgoing_.done())) && source_.ready() &&
         !source_.WaitsForOffloader() && !source_.lags();
}

Time Sender::PushAllowedAt() const {
  return std::max(last_push_ + min_interval_,
                  sent_.commit >= hold_after_ ? hold_until_ : Time::min());
}

// The link's window allows a short queue. A view with tiers makes none, since its first tier would
// age there, and its far tiers could not tell that they were the cause.
Time Sender::NextPush() const {
  if (!source_.tiered()) return PushAllowedAt();
  return std::max({PushAllowedAt(), source_.NextTieredPush(sent_.commit),
                   unacked_.empty() ? Time::min() : link_free_at_});
}

bool Sender::HasPiece(Time now) const {
  return !outgoing_.done() || CanReply() || (CanPush() && now >= NextPush());
}

KeptFrame Sender::Describe(FrameSource::Reply reply, RequestKind kind, Time now) const {
  const state::Head& head = source_.head();
  state::Freshness freshness = source_.store().freshness;
  freshness.as_of = std::min(freshness.as_of, now);
  const uint64_t hash = reply.hash;
  return {std::move(reply), kind, {head.epoch, head.commit, head.digest}, freshness, hash};
}

void Sender::Start(KeptFrame frame, Piece whole, Time now) {
  if (frame.position.epoch != sent_.epoch) confirmed_ = 0;
  sent_ = frame.position;
  if (live()) unacked_.push_back({sent_.commit, counters_.bytes, now, now});
  ++counters_.frames;
  counters_.bytes += frame.reply.frame.size() - whole.offset;
  last_push_ = now;
  if (live()) {
    // Commits this large can overflow the history while the link's window is shut.
    const bool large = frame.reply.frame.size() > wire::kPieceBytes;
    if (std::exchange(pinned_, large) || large)
      source_.PinHistory(id_, large ? std::optional(sent_.commit) : std::nullopt, now);
    next_pin_ = Time();
  }
  whole.bytes = frame.reply.frame;
  whole.hash = frame.hash;
  whole.cells = source_.cells();
  whole.freshness = frame.freshness;
  outgoing_ = FrameCutter(std::move(whole));
  unkept_ = std::move(frame);
}

void Sender::Reply(Time now) {
  const bool first = request_.has_value();
  const Request request = *std::exchange(first ? request_ : rest_, std::nullopt);
  if (request.epoch != source_.head().epoch) return;
  std::optional<KeptFrames::Resumption> answer = first ? kept_->Take(request) : std::nullopt;
  if (first) {
    outgoing_ = {};
    rest_.reset();
  }
  if (!answer || answer->frame.position.commit > source_.head().commit) {
    std::optional<FrameSource::Reply> reply = source_.TakePrepared();
    if (!reply) reply = source_.Answer(request, id_, now);
    if (!reply) return;
    answer = {Describe(*std::move(reply), request.kind, now)};
    // The same frame may have come in part from another source.
    const wire::Body& body = answer->frame.reply.frame;
    for (const HeldPrefix& held : request.held) {
      if (held.bytes >= body.size()) continue;
      if (answer->frame.hash == 0) answer->frame.hash = state::Hash(body.bytes);
      if (held.hash == answer->frame.hash) answer->offset = held.bytes;
    }
  }
  if (first) {
    if (std::exchange(answered_, request.id) == request.id) ++counters_.resends;
    if (request.kind == RequestKind::kBaseline) ++counters_.baselines;
    if (request.kind == RequestKind::kCompare) ++counters_.divergences;
    if (request.kind <= RequestKind::kDigests) ++counters_.repairs;
  }
  const FrameSource::Reply& reply = answer->frame.reply;
  base_ = reply.base.value_or(0);
  rest_ = reply.rest;
  if (!IsInStream(state_)) stream_started_ = now;
  const bool ranges = request.kind == RequestKind::kRanges;
  const bool closes = reply.base && (ranges || request.kind == RequestKind::kClose);
  stream_base_ = ranges || closes ? request.base : answer->frame.position.commit;
  state_ = NextState(state_, closes       ? SenderEvent::kSentClosing
                             : reply.base ? SenderEvent::kSentComplete
                                          : SenderEvent::kSentPart);
  unacked_.clear();
  Piece whole{.request = request.id, .offset = answer->offset, .more = rest_.has_value()};
  Start(std::move(answer->frame), std::move(whole), now);
}

void Sender::Push(const LinkStatus& link) {
  const Time now = link.now;
  if (source_.tiered()) source_.ChooseTiers(sent_.commit, PushAllowedAt(), now);
  if (!source_.PreparePush(sent_.commit, now)) return;
  counters_.conflated += source_.head().commit - sent_.commit - 1;
  std::optional<FrameSource::Reply> push = source_.TakePrepared();
  if (!push) push = {source_.Push(sent_.commit), sent_.commit};
  if (source_.tiered()) {
    source_.OnTiersPushed(push->frame.size(), now);
    const double seconds = link.narrow_rate > 0 ? static_cast<double>(push->frame.size()) /
                                                      (kTieredShareOfLink * link.narrow_rate)
                                                : 0;
    link_free_at_ = now + std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(
                              seconds, std::chrono::duration<double>(kMostRoundTrip).count())));
  }
  Start(Describe(*std::move(push), RequestKind::kDelta, now), {.number = ++last_frame_}, now);
}

void Sender::PinHistory(Time now) const {
  // Only a sender that has left kNew can be current.
  if (current() && !source_.busy()) source_.PinHistory(id_, live() ? base_ : stream_base_, now);
}

void Sender::CheckInvariants() const {
  MB_INVARIANT(live() ? base_ <= sent_.commit : unacked_.empty());
  MB_INVARIANT(!rest_ || state_ == SenderState::kStreaming);
  MB_INVARIANT(state_ != SenderState::kNew || (sent_.epoch == 0 && outgoing_.done()));
  MB_INVARIANT(unacked_.size() <= kMaxUnackedFrames);
}

std::optional<Piece> Sender::Next(const LinkStatus& link) {
  CheckInvariants();
  const Time now = link.now;
  round_trip_ = std::max(link.round_trip, quickest_ack_.value_or(Duration::zero()));
  in_flight_since_ = now - 2 * round_trip_;
  while (CanReply() && source_.PrepareAnswer(request_ ? *request_ : *rest_, id_, now)) Reply(now);
  if (outgoing_.done() && CanPush() && now >= NextPush()) Push(link);
  if (outgoing_.done()) return std::nullopt;

  // A frame that is not much larger than a piece is not worth a second message.
  const size_t most_whole = std::min(2 * link.piece_bytes, wire::kPieceBytes);
  Piece piece =
      outgoing_.Next(outgoing_.whole().total <= most_whole ? most_whole : link.piece_bytes);
  const bool in_parts = piece.bytes.size() != piece.total;
  if (in_parts && unkept_) {
    unkept_->hash = piece.hash;
    kept_->Add(*std::move(unkept_), link.seen);
  }
  unkept_.reset();
  if (in_parts) kept_->OnPiece(link.message);
  if (piece.request != 0) answer_message_ = link.message;
  if (!unacked_.empty()) unacked_.back().sent = now;
  if (unacked_.size() == 1) timer_start_ = now;
  // Sending one frame of a stream can take longer than a pin lasts, so the pin is renewed.
  if (!live() && now >= next_pin_) {
    next_pin_ = now + kPinRenewal;
    pinned_ = true;
    PinHistory(now);
  }
  return piece;
}

Time Sender::Deadline() const {
  if (!pushing() || !outgoing_.done()) return kNever;
  const Time probe = unacked_.empty() ? kNever : timer_start_ + retry_.Timeout(round_trip_);
  return CanPush() ? std::min(probe, NextPush()) : probe;
}

bool Sender::OnTimer(Time now) {
  if (!pushing() || !outgoing_.done() || unacked_.empty() ||
      now < timer_start_ + retry_.Timeout(round_trip_)) {
    return false;
  }
  timer_start_ = now;
  retry_.BackOff();
  return true;
}

Duration Sender::LagAt(Time now) const {
  if (IsInStream(state_)) return now - stream_started_;
  return unacked_.empty() ? Duration::zero() : now - unacked_.front().started;
}

std::optional<Sender::Beat> Sender::NextBeat() const {
  if (!source_.ready() || !outgoing_.done() || request_ || rest_ || min_interval_ == kNoPushes)
    return std::nullopt;
  const state::Head& head = source_.head();
  Beat beat{{head.epoch, head.commit, head.digest}, source_.store().freshness};
  if (pushing() && sent_.commit != head.commit) {
    beat.position = sent_;
    beat.freshness.as_of = Time::min();
  } else if (source_.tiered()) {
    // A step whose digest has been told must last, or a push could choose other tiers for it.
    source_.Spec(wire::FrameKind::kMark, /*lasting=*/true);
  }
  if (source_.lags()) beat.freshness.as_of = Time::min();
  return beat;
}

}  // namespace mirrorbus::sync
