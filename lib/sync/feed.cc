#include "lib/sync/feed.h"

#include <algorithm>

#include "lib/sync/requests.h"

namespace mirrorbus::sync {

Feed::Counters& Feed::Counters::operator+=(const Counters& other) {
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

void Feed::OnRequest(Request request) {
  if (std::any_of(requests_.begin(), requests_.end(),
                  [&](const Request& queued) { return queued.id == request.id; })) {
    return;
  }
  if (requests_.size() == kMaxRequests) {
    ++counters_.requests_dropped;
    requests_.pop_front();
  }
  requests_.push_back(std::move(request));
}

bool Feed::OnAck(const Position& ack, Time now) {
  if (!current() || ack.epoch != sent_.epoch || ack.commit > source_.head().commit) return true;
  if (source_.DigestAt(ack.commit).value_or(ack.digest) != ack.digest) {
    ++counters_.divergences;
    return false;
  }
  confirmed_ = std::max(confirmed_, ack.commit);
  // A late copy of a request can stop the pushes to a receiver that has since caught up.
  if (!live_ && requests_.empty()) {
    live_ = true;
    sent_ = ack;
    base_ = ack.commit;
  }
  base_ = std::max(base_, std::min(ack.commit, sent_.commit));
  // A frame that is still going out stays in the window.
  const size_t keep = outgoing_tracked_ && !outgoing_.done() ? 1 : 0;
  while (unacked_.size() > keep && unacked_.front().commit <= ack.commit) {
    const Unacked& frame = unacked_.front();
    if (frame.commit == ack.commit && !frame.resent) retry_.Measure(now - frame.time);
    unacked_bytes_ -= frame.bytes;
    unacked_.pop_front();
    timer_start_ = now;
  }
  return true;
}

void Feed::ForgetUnacked() {
  unacked_.clear();
  unacked_bytes_ = 0;
}

bool Feed::CanPush() const {
  return pushing() && (resend_ || sent_.commit < source_.head().commit) && window_open();
}

void Feed::Start(wire::Body frame, uint64_t number, uint32_t request, bool resent) {
  const state::Head& head = source_.head();
  if (head.epoch != sent_.epoch) confirmed_ = 0;
  sent_ = {head.epoch, head.commit, head.digest};
  outgoing_tracked_ = live_;
  if (live_) {
    unacked_.push_back({.commit = head.commit, .bytes = frame.size(), .resent = resent});
    unacked_bytes_ += frame.size();
  }
  resend_ = false;
  ++counters_.frames;
  counters_.bytes += frame.size();
  outgoing_ = Cutter(std::move(frame), number, request);
}

void Feed::StartReply(Time now) {
  const Request request = std::move(requests_.front());
  requests_.pop_front();
  std::optional<Supply::Reply> reply = source_.Answer(request, id_, now);
  if (!reply) return;
  if (request.kind == RequestKind::kBaseline) ++counters_.baselines;
  if (request.kind == RequestKind::kCompare) ++counters_.divergences;
  if (request.kind <= RequestKind::kDigests) ++counters_.repairs;
  live_ = reply->base.has_value();
  base_ = reply->base.value_or(0);
  ForgetUnacked();
  next_push_ = now + min_interval_;
  Start(reply->frame, ReplyNumber(reply->frame), request.id, false);
}

std::optional<Piece> Feed::Next(Time now, uint64_t sent) {
  // Requests wait for the source's first commit.
  while (outgoing_.done() && !requests_.empty() && source_.ready()) StartReply(now);
  if (outgoing_.done() && CanPush() && now >= next_push_) {
    const uint64_t base = resend_ ? base_ : sent_.commit;
    if (!resend_) counters_.conflated += source_.head().commit - base - 1;
    next_push_ = now + min_interval_;
    Start(source_.Push(base), ++last_frame_, 0, resend_);
  }
  if (outgoing_.done()) return std::nullopt;
  if (outgoing_tracked_) {
    unacked_.back().time = now;
    unacked_.back().link_sent = sent;
    if (unacked_.size() == 1) timer_start_ = now;
  }
  return outgoing_.Next();
}

Time Feed::Deadline() const {
  if (!pushing() || !outgoing_.done()) return kNever;
  const Time resend = unacked_.empty() ? kNever : timer_start_ + retry_.timeout();
  return CanPush() ? std::min(resend, next_push_) : resend;
}

bool Feed::OnTimer(Time now, uint64_t seen) {
  if (!pushing() || !outgoing_.done() || unacked_.empty() ||
      now < timer_start_ + retry_.timeout()) {
    return false;
  }
  timer_start_ = now;
  retry_.BackOff();
  if (seen <= unacked_.front().link_sent) {
    for (Unacked& frame : unacked_) frame.resent = true;
    return true;
  }
  ++counters_.resends;
  resend_ = true;
  ForgetUnacked();
  return false;
}

std::optional<Position> Feed::Beat() const {
  if (!source_.ready() || !outgoing_.done() || !requests_.empty()) return std::nullopt;
  if (pushing()) return sent_;
  return Position{source_.head().epoch, source_.head().commit, source_.head().digest};
}

}  // namespace mirrorbus::sync
