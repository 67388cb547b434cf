#include "lib/sync/link/send_window.h"

#include "schemas/invariant.h"

namespace mirrorbus::sync {
namespace {

// kSlowPieceTime applies to pieces up to this size.
constexpr size_t kSlowPieceBytes = 2048;
// Below this rate, a whole piece of the direct wiring's broadcast takes longer than a heartbeat.
constexpr double kNarrowRate = 256 << 10;
// The most spare room while both sides poll promptly. More would only queue frames in the peer's
// memory, where they take fresh pages and leave the cache before they are applied.
constexpr size_t kPromptSpareBytes = size_t{512} << 10;

// The least round trip includes the time that the timed message itself took on the link, which on a
// narrow one can be half of it.
Duration LengthOfTimed(size_t timed_bytes, double rate, Duration least_round_trip) {
  if (rate == 0) return {};
  const auto bytes = static_cast<double>(std::min(timed_bytes, SendWindow::kLeastPieceBytes));
  return std::chrono::floor<Duration>(
      std::chrono::duration<double>(std::min(bytes / rate, Seconds(least_round_trip) / 2)));
}

}  // namespace

bool SendWindow::Allows(MessageKind kind) const {
  if (emptying_ || paced_.size() >= kMaxMessages) return false;
  if (kind == MessageKind::kPiece && overdue_ && pieces_ > 1) return false;
  // Pieces and notes can each count on half, so neither waits for all of the other. The oldest
  // message is not counted, since its own length in time is no part of the round trip.
  return 2 * flight_[static_cast<size_t>(kind)] < limit_ ||
         flight() - paced_.front().bytes < limit_;
}

// On a narrow path the oldest message can be far longer than the window. A frame made at once would
// grow old behind it, so only the part of it that should have been read by now is left uncounted.
Time SendWindow::RoomAt() const {
  if (rate_.limit() == 0 || 2 * flight_[static_cast<size_t>(MessageKind::kPiece)] < limit_)
    return {};
  const std::chrono::duration<double> excess(
      std::min(static_cast<double>(flight() - limit_) / rate_.rate(), Seconds(kMostAckTime)));
  const Duration least = clock_.least_round_trip();
  const Time sent_at = paced_.front().sent_at - LengthOfTimed(timed_bytes_, rate_.rate(), least);
  return std::max(sent_at, seen_left_at_) + least + std::chrono::ceil<Duration>(excess);
}

void SendWindow::OnSent(MessageKind kind, size_t bytes, Time now) {
  SentMessage message{++last_number_, now, static_cast<uint32_t>(bytes), 0, kind};
  if (kind == MessageKind::kControl) {
    if (NeedsProbe()) {
      emptying_ = false;
      emptied_ = true;
      timed_probe_ = message.number;
    }
    if (controls_.size() < kMaxMessages) controls_.push_back(message);
    return;
  }
  flight_[static_cast<size_t>(kind)] += bytes;
  if (kind == MessageKind::kPiece) ++pieces_;
  message.flight = flight();
  paced_.push_back(message);
}

void SendWindow::OnControl(const fb::Envelope& envelope, Duration poll_gap, Time now) {
  const Duration wait =
      envelope.time() != 0 ? clock_.OnInboundDelay(now - PeerTime(envelope.time())) : Duration();
  const uint64_t seen = std::min(envelope.received(), last_number_);
  if (seen <= seen_) return;
  round_.poll_gap = std::max(round_.poll_gap, std::min({wait, poll_gap, kMostPollWait}));
  OnSeen(seen, PeerTime(envelope.received_at()), wait, now);
  if (seen >= round_end_) {
    // A poll gap counts only if two rounds in a row had it, so one stall admits no backlog.
    usual_poll_gap_ = std::min(round_.poll_gap, last_round_.poll_gap);
    last_round_ = std::exchange(round_, {});
    round_end_ = next_number();
  }
  if (timed_probe_ != 0 && seen >= timed_probe_) {
    timed_probe_ = 0;
    clock_.StartPeriod(now);
  }
  Resize();
}

void SendWindow::OnSeen(uint64_t seen, Time seen_at, Duration inbound_wait, Time now) {
  seen_ = seen;
  RateEstimate::Delivery sample{.arrival = seen_at};
  SentMessage first;
  SentMessage last;
  const size_t pieces_before = pieces_;
  for (; !paced_.empty() && paced_.front().number <= seen; paced_.pop_front()) {
    last = paced_.front();
    if (first.number == 0) first = last;
    sample.bytes += last.bytes;
    sample.flight = std::max<size_t>(sample.flight, last.flight);
    flight_[static_cast<size_t>(last.kind)] -= last.bytes;
    if (last.kind == MessageKind::kPiece) --pieces_;
  }
  delivered_ += sample.bytes;
  for (; !controls_.empty() && controls_.front().number <= seen; controls_.pop_front()) {
    if (controls_.front().number > last.number) last = controls_.front();
  }
  if (last.number != 0) seen_sent_at_ = last.sent_at;
  if (last.number != seen) return;

  const Duration wait = clock_.OnOutboundDelay(seen_at - last.sent_at);
  seen_left_at_ = std::min(last.sent_at + wait, now);
  if (wait == Duration::zero()) timed_bytes_ = sample.bytes;
  const Duration least = clock_.least_round_trip();
  const Duration round_trip = std::clamp(least + wait + inbound_wait, Duration(1),
                                         std::max(now - last.sent_at, Duration(1)));
  round_trip_ += round_trip_ == Duration::zero() ? round_trip : (round_trip - round_trip_) / 8;
  if (first.number == 0) return;

  sample.timed_bytes = timed_bytes_;
  sample.round_trip = now - last.sent_at;
  sample.earliest = clock_.EarliestArrival(first.sent_at);
  // A wait shows only that the peer was busy if it then found all that could have arrived, or if
  // there were just a few small messages.
  const bool backlog = !paced_.empty() && clock_.EarliestArrival(paced_.front().sent_at) < seen_at;
  sample.queued = backlog && wait >= kSpareTime + least / 4 && sample.flight >= kLeastPieceBytes;
  if (sample.queued) queued_until_ = now + kQueueMemory;
  if (const auto pieces = static_cast<int64_t>(pieces_before - pieces_); pieces > 1) {
    const Duration took = std::clamp(seen_at - std::max(sample.earliest, rate_.last_arrival()),
                                     Duration::zero(), kMostPollWait);
    // If it read all that was in flight, the path may carry far more between two of its polls.
    const Duration batch = (took - took / pieces) * (pieces_ == 0 ? 8 : 3) / 2;
    round_.peer_batch = std::max(round_.peer_batch, batch);
  }
  rate_.Add(sample, least);
}

void SendWindow::Resize() {
  const double rate = rate_.rate();
  const auto bytes_in = [rate](Duration time, size_t most) {
    return static_cast<size_t>(std::min(rate * Seconds(time), static_cast<double>(most)));
  };
  const Duration least = clock_.least_round_trip();
  const Duration polls = std::max(round_.peer_batch, last_round_.peer_batch) + usual_poll_gap_;
  const size_t most_spare = polls < kSpareTime ? kPromptSpareBytes : kMaxSpareBytes;
  const size_t spare =
      std::max(bytes_in(kSpareTime + polls, most_spare), bytes_in(kBurstTime, kFirstBytes));
  const Duration path = least - LengthOfTimed(timed_bytes_, rate, least);
  limit_ = std::clamp<size_t>(bytes_in(path + path / 4, kMaxBytes) + spare,
                              rate_.limit() == 0 ? kFirstBytes : 1, kMaxBytes);
  piece_bytes_ = std::max({bytes_in(kPieceTime, std::min(2 * rate_.flight(), wire::kPieceBytes)),
                           bytes_in(kSlowPieceTime, kSlowPieceBytes), kLeastPieceBytes});
  overdue_after_ = 2 * std::max(least, round_trip_) + polls + kOverdueMargin;
}

void SendWindow::Advance(Time now) {
  MB_INVARIANT(seen_ <= last_number_ && paced_.empty() == (flight() == 0));
  MB_INVARIANT(pieces_ <= paced_.size() && paced_.size() <= kMaxMessages);
  MB_INVARIANT(limit_ >= 1 && limit_ <= kMaxBytes);
  MB_INVARIANT(piece_bytes_ >= kLeastPieceBytes && piece_bytes_ <= wire::kPieceBytes);
  const Duration waited = pieces_ == 0 ? Duration::zero() : now - paced_.front().sent_at;
  overdue_ = clock_.known() && waited > overdue_after_;
  if (emptying_ || timed_probe_ != 0 || !clock_.PeriodIsOver(now)) return;
  // A link can begin behind other traffic, and its own queue then hides the true delay for good.
  const bool never_timed = !emptied_ && now < queued_until_;
  emptying_ = (never_timed || clock_.NeedsEmptyPath()) && flight() != 0;
  if (!emptying_) clock_.StartPeriod(now);
}

bool SendWindow::narrow(Time now) const {
  return now < queued_until_ || (rate_.limit() != 0 && rate_.rate() < kNarrowRate);
}

}  // namespace mirrorbus::sync
