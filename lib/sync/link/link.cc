#include "lib/sync/link/link.h"

#include <utility>

#include "schemas/invariant.h"

namespace mirrorbus::sync {
namespace {

// An ack does not wait for kAckInterval once this many pieces, or bytes, have arrived.
constexpr size_t kAckPieces = Sender::kWindowFrames / 4;
constexpr uint64_t kAckBytes = Sender::kWindowBytes / 4;

// Idle topics take turns, so that a link costs the same however many it has. On a narrow link their
// beats take no more than a tenth of it.
constexpr size_t kMostBeats = 64;
constexpr size_t kLeastBeats = 2;
constexpr double kShareOfBeats = 0.1;
// A request that waits behind other topics looks lost to its replica. Its source ignores the
// repeats, and no more than this many go in a heartbeat.
constexpr size_t kRepeatsPerHeartbeat = 4;
// A wide view's frame takes long to make even if it is small, so it counts as this for each cell.
constexpr size_t kBytesPerViewedCell = 16;

}  // namespace

Piece PieceOf(const fb::Envelope& envelope, const wire::Message& message,
              const state::Freshness& freshness) {
  const fb::Piece& header = *envelope.piece();
  return {header.number(), header.request(), header.offset(), header.total(),
          message.piece,   envelope.hash(),  envelope.more(), freshness};
}

wire::PieceEnvelope EnvelopeOf(const Piece& piece, uint32_t channel, Time now, Time origin) {
  const fb::Freshness freshness = ToWire(piece.freshness, now, origin);
  return {.piece = {piece.number, channel, piece.request, piece.offset, piece.total},
          .as_of = freshness.as_of(),
          .hash = piece.hash,
          .more = piece.more,
          .clock = piece.request != 0 ? freshness.clock() : 0};
}

state::Freshness FreshnessOfBeat(const fb::Envelope& envelope, uint32_t place,
                                 const PeerClock& clock, Time now) {
  if (envelope.freshness() == nullptr || place >= envelope.freshness()->size()) return {};
  const fb::Freshness& freshness = *envelope.freshness()->Get(place);
  return clock.FromWire(freshness.as_of(), freshness.clock(), now);
}

Link::Link(uint64_t session, Duration heartbeat, wire::MessageSink& sink, std::string route,
           ReplicaSet& replicas, Time now, uint64_t publisher)
    : session_(session),
      publisher_(publisher),
      // A direct publisher's links share the clock of its broadcast.
      origin_(publisher != 0 ? Time() : now - 1us),
      heartbeat_(heartbeat),
      sink_(sink),
      route_(std::move(route)),
      replicas_(replicas),
      // The peer may remember an earlier link of the direct wiring, so numbers go on from above it.
      window_(publisher != 0 ? ToWire(now) : 0, now),
      last_heard_(now),
      last_flush_(now),
      next_beat_(now + heartbeat) {
  control_.version = publisher_ != 0 ? wire::kVersion : 0;
  control_.session = session;
  control_.publisher = publisher_;
  control_.probe = publisher_ != 0;  // No greeting has timed this path.
}

void Link::Post(fb::NoteBodyUnion note) {
  broken_ |= overflowed();
  posted_input_ |= wire::IsClientInput(note);
  if (!broken_) notes_out_.Post(std::move(note));
}

void Link::Receive(const fb::Envelope& envelope, const wire::Message& message, Time now,
                   Handler& handler) {
  last_heard_ = now;
  if (envelope.sent() > received_) {
    received_ = envelope.sent();
    received_at_ = now;
  }
  control_due_ |= envelope.probe();
  replicas_.link_stats.bytes_received += message.envelope.size() + message.piece.size();
  if (envelope.piece() == nullptr) return ReceiveControl(envelope, now, handler);
  ++unacked_pieces_;
  unacked_bytes_ += message.piece.size();
  if (Replica* replica = replicas_.Wake(envelope.piece()->channel())) {
    const auto freshness = window_.clock().FromWire(wire::AsOf(envelope), envelope.clock(), now);
    replica->OnPiece(PieceOf(envelope, message, freshness), message.envelope.size(), now);
  }
}

void Link::ReceiveControl(const fb::Envelope& envelope, Time now, Handler& handler) {
  window_.OnControl(envelope, now - last_flush_, now);
  peer_is_narrow_ = envelope.narrow();
  LinkStats& stats = replicas_.link_stats;
  stats.round_trip = window_.round_trip();
  stats.send_rate = window_.rate();
  if (envelope.rate() != 0) stats.receive_rate = envelope.rate();

  notes_out_.OnAck(envelope.notes_seen(), envelope.received());
  control_due_ |= notes_in_.Receive(envelope, [&](const fb::Note& note) { handler.OnNote(note); });
  broken_ |= oversized_note() != 0;

  wire::ForEach(envelope.acks(), [&](const fb::Ack& ack) {
    const auto channel = static_cast<uint32_t>(ack.channel());
    Sender* sender = senders_.Wake(channel);
    if (sender == nullptr) return;
    const bool current = wire::EpochTag(ack.epoch()) == wire::EpochTag(sender->epoch());
    if (current && !sender->OnAck({sender->epoch(), ack.commit(), ack.digest()}, now) &&
        publisher_ == 0)
      Post(wire::Note(fb::RecheckT{.channel = channel}));
    handler.OnAck(channel, *sender);
  });
  wire::ForEach(envelope.requests(), [&](const fb::Request& in) {
    Sender* sender = senders_.Wake(in.channel());
    std::optional<Request> request = FromWire(in);
    if (sender != nullptr && request)
      sender->OnRequest(*std::move(request), envelope.sent(), envelope.received());
  });
  uint32_t place = 0;
  wire::ForEach(envelope.beats(), [&](const fb::Beat& beat) {
    const state::Freshness freshness = FreshnessOfBeat(envelope, place++, window_.clock(), now);
    if (Replica* replica = replicas_.Wake(beat.channel())) {
      replica->OnBeat({beat.epoch(), beat.commit(), beat.digest()}, beat.last_frame(),
                      envelope.probe(), freshness);
    }
  });
}

size_t Link::BeatsPerEnvelope(Time now) const {
  if (!window_.narrow(now)) return kMostBeats;
  const double beats = kShareOfBeats * window_.rate() * Seconds(heartbeat_) /
                       (sizeof(fb::Beat) + sizeof(fb::Freshness));
  return static_cast<size_t>(std::clamp<double>(beats, kLeastBeats, kMostBeats));
}

void Link::AddBeat(uint32_t channel, const Sender& sender, Time now) {
  const std::optional<Sender::Beat> beat = sender.NextBeat();
  if (!beat) return;
  const Position& at = beat->position;
  control_.beats.emplace_back(channel, at.epoch, at.commit, at.digest, sender.last_frame());
  control_.freshness.push_back(ToWire(beat->freshness, now, origin_));
  control_.probe |= !sender.pushing();
}

void Link::TakeRequests() {
  for (const auto& [channel, request] : replicas_.requests) {
    if (!request.repeated || ++repeats_ <= kRepeatsPerHeartbeat)
      control_.requests.push_back(ToWire(request, channel));
  }
  replicas_.requests.clear();
}

void Link::Send(SendWindow::MessageKind kind, std::span<const uint8_t> envelope, wire::Body piece,
                Time now) {
  window_.OnSent(kind, envelope.size() + piece.size(), now);
  replicas_.link_stats.bytes_sent += envelope.size() + piece.size();
  broken_ |= !sink_.Send({route_, envelope, std::move(piece)});
}

void Link::SendControl(Time now) {
  for (const auto& [channel, ack] : replicas_.acks)
    control_.acks.emplace_back(channel, ack.epoch, ack.commit, ack.digest);
  replicas_.acks.clear();
  const bool with_notes = CanSendNotes();
  if (with_notes) notes_out_.Lend(control_, window_.piece_bytes(), window_.next_number());
  control_.probe |= window_.NeedsProbe() || (with_notes && window_.NeedsAckAfter(0));
  control_.sent = window_.next_number();
  control_.time = ToWire(now, origin_);
  control_.received = received_;
  control_.received_at = received_ != 0 ? ToWire(received_at_, origin_) : 0;
  control_.notes_seen = notes_in_.taken();
  const auto rate = static_cast<uint32_t>(std::min<double>(window_.rate(), UINT32_MAX));
  control_.rate = std::exchange(told_rate_, rate) != rate ? rate : 0;
  control_.narrow = window_.narrow(now);
  const std::span<const uint8_t> envelope = writer_.WriteControl(control_);
  notes_out_.TakeBack(control_);
  Send(with_notes ? SendWindow::MessageKind::kNotes : SendWindow::MessageKind::kControl, envelope,
       {}, now);

  control_.acks.clear();
  control_.beats.clear();
  control_.freshness.clear();
  control_.requests.clear();
  control_.probe = control_due_ = false;
  unacked_pieces_ = unacked_bytes_ = 0;
  notes_in_.OnAcked();
  last_control_ = now;
}

bool Link::SendPiece(Time now) {
  auto next = senders_.NextPiece({now, window_.next_number(), window_.seen(), window_.piece_bytes(),
                                  window_.clock().least_round_trip(),
                                  window_.narrow(now) ? window_.arrival_rate() : 0});
  if (!next) return false;
  auto& [channel, piece] = *next;
  // A frame of a stream counts at full size, since compressing well makes it no quicker to build.
  const size_t bytes = piece.more && piece.offset == 0 ? wire::kPieceBytes : piece.bytes.size();
  flushed_bytes_ += std::max(bytes, piece.offset == 0 ? piece.cells * kBytesPerViewedCell : 0);
  wire::PieceEnvelope envelope = EnvelopeOf(piece, channel, now, origin_);
  envelope.session = session_;
  envelope.sent = window_.next_number();
  envelope.probe = window_.NeedsAckAfter(piece.bytes.size());
  envelope.publisher = publisher_;
  const std::span<const uint8_t> packed = writer_.WritePiece(envelope, piece.bytes.size());
  Send(SendWindow::MessageKind::kPiece, packed, std::move(piece.bytes), now);
  return true;
}

Time Link::NextAck() const { return std::max(last_control_ + kAckInterval, next_input_by_); }

size_t Link::Flush(Time now, size_t most_bytes) {
  last_flush_ = now;
  window_.Advance(now);
  if (std::exchange(posted_input_, false)) {
    const bool steady = now <= std::exchange(last_input_, now) + kMostInputGap;
    next_input_by_ = steady ? now + kMostInputGap : Time();
  }
  if (now >= senders_.next_timer()) {
    senders_.RunTimers(now, [&](uint32_t channel, const Sender& sender) {
      control_due_ = control_.probe = true;
      if (control_.beats.size() < BeatsPerEnvelope(now)) AddBeat(channel, sender, now);
    });
  }
  if (now >= next_beat_) {
    next_beat_ = now + heartbeat_;
    repeats_ = told_rate_ = 0;
    senders_.Rotate(BeatsPerEnvelope(now),
                    [&](uint32_t channel, const Sender& sender) { AddBeat(channel, sender, now); });
    control_due_ |= !control_.beats.empty() || now - last_control_ >= heartbeat_ / 2;
  }
  TakeRequests();
  const bool owes_ack = unacked_pieces_ != 0 || !replicas_.acks.empty();
  const bool ack_due = owes_ack && (unacked_pieces_ >= kAckPieces || unacked_bytes_ >= kAckBytes ||
                                    now >= NextAck());
  if (control_due_ || ack_due || !control_.requests.empty() || window_.NeedsProbe())
    SendControl(now);
  // Notes go first, since a frame may count on one, and then they and pieces take turns.
  flushed_bytes_ = 0;
  for (bool sent = true; sent && !broken_ && flushed_bytes_ < most_bytes;) {
    sent = CanSendNotes();
    if (sent) SendControl(now);
    sent |= CanSendPiece(now) && SendPiece(now);
  }
  // Whatever was gathered for a control envelope has gone, and every lent note is back.
  MB_INVARIANT(control_.beats.empty() && control_.requests.empty());
  MB_INVARIANT(control_.acks.empty() && control_.notes.empty());
  return flushed_bytes_;
}

Time Link::Deadline(bool has_acks) const {
  if (control_due_ || CanSendNotes() || window_.NeedsProbe() || !replicas_.requests.empty()) {
    return Time();
  }
  const bool owes_ack = unacked_pieces_ != 0 || has_acks;
  return std::min(
      {next_beat_, NextPieceAt(), senders_.next_timer(), owes_ack ? NextAck() : kNever});
}

}  // namespace mirrorbus::sync
