// One session between two processes, as either of them runs it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "lib/sync/link/note_receiver.h"
#include "lib/sync/link/note_sender.h"
#include "lib/sync/link/send_window.h"
#include "lib/sync/link/sender_set.h"
#include "lib/sync/receive/replica_set.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::sync {

// A link turns the work of senders, replicas and notes into envelopes, as its window allows, and
// the peer's envelopes back. It expects no more of the network than UDP gives.
class Link {
 public:
  // With more notes unacknowledged than either of these, the link is broken.
  static constexpr size_t kMaxNotes = NoteSender::kMaxNotes;
  static constexpr size_t kMaxNoteBytes = NoteSender::kMaxBytes;

  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void OnNote(const fb::Note& /*note*/) {}
    virtual void OnAck(uint32_t /*channel*/, const Sender& /*sender*/) {}
  };

  // `replicas` receive the peer's frames; their owner steps them. A link of the direct wiring,
  // which has no greeting, names its `publisher`.
  Link(uint64_t session, Duration heartbeat, wire::MessageSink& sink, std::string route,
       ReplicaSet& replicas, Time now, uint64_t publisher = 0);

  uint64_t session() const { return session_; }
  Time last_heard() const { return last_heard_; }
  // True if the peer has not confirmed reading any message sent within about a timeout.
  bool PeerMayHaveTimedOut(Time now) const {
    return now - window_.seen_sent_at() >= (kBeatsPerTimeout - 1) * heartbeat_;
  }
  bool broken() const { return broken_; }
  bool overflowed() const { return notes_out_.full(); }
  const SendWindow& window() const { return window_; }
  // The bytes of frames and notes that the peer has read.
  uint64_t payload_acked() const { return window_.delivered(); }
  // Whether the peer says that the path from it to this side is slow.
  bool peer_is_narrow() const { return peer_is_narrow_; }
  size_t notes_unread() const { return notes_out_.size(); }
  size_t note_bytes_unread() const { return notes_out_.bytes(); }
  // A larger note from the peer breaks the link, and `oversized_note` then gives its size.
  void LimitNotes(size_t bytes) { notes_in_.max_note_bytes = bytes; }
  size_t oversized_note() const { return notes_in_.oversized(); }

  Sender& AddSender(uint32_t channel, FrameSource& source, uint64_t id, Duration min_interval,
                    std::shared_ptr<KeptFrames> kept = nullptr) {
    return AddSender(channel, std::make_shared<Sender>(source, id, min_interval, std::move(kept)));
  }
  Sender& AddSender(uint32_t channel, std::shared_ptr<Sender> sender) {
    return senders_.Add(channel, std::move(sender));
  }
  void RemoveSender(uint32_t channel) { senders_.Remove(channel); }
  const Sender* FindSender(uint32_t channel) const { return senders_.Find(channel); }
  // Schedules the channel's sender for the next Flush, and returns it, or null. Call it when the
  // sender's source has changed, or before changing the sender.
  Sender* WakeSender(uint32_t channel) { return senders_.Wake(channel); }
  void FetchSendersAhead() const { senders_.FetchAhead(); }

  void Post(fb::NoteBodyUnion note);
  // Makes the next Flush send something.
  void Ping() { control_due_ = true; }

  void Receive(const fb::Envelope& envelope, const wire::Message& message, Time now,
               Handler& handler);
  // Sends what is due, and returns the bytes of frames sent. Past `most_bytes` it leaves the rest
  // for the next call, which is then due at once.
  size_t Flush(Time now, size_t most_bytes = SIZE_MAX);
  // Sends one piece, unless something must go before it. It may be called while the peer's messages
  // are still unread, so that a new commit does not wait for that.
  void SendAhead(Time now) {
    if (!broken_ && !notes_out_.ready() && CanSendPiece(now)) SendPiece(now);
  }
  Time Deadline() const { return Deadline(!replicas_.acks.empty()); }
  // For an owner that holds back the replicas' acks between calls of Flush.
  Time Deadline(bool has_acks) const;

 private:
  void ReceiveControl(const fb::Envelope& envelope, Time now, Handler& handler);
  void AddBeat(uint32_t channel, const Sender& sender, Time now);
  size_t BeatsPerEnvelope(Time now) const;
  void TakeRequests();
  Time NextAck() const;
  void SendControl(Time now);
  bool SendPiece(Time now);
  void Send(SendWindow::MessageKind kind, std::span<const uint8_t> envelope, wire::Body piece,
            Time now);
  bool CanSendNotes() const {
    return notes_out_.ready() && window_.Allows(SendWindow::MessageKind::kNotes);
  }
  Time NextPieceAt() const {
    const bool allowed = senders_.awake() && window_.Allows(SendWindow::MessageKind::kPiece);
    return allowed ? window_.NextPieceAt() : kNever;
  }
  bool CanSendPiece(Time now) const { return now >= NextPieceAt(); }

  const uint64_t session_;
  const uint64_t publisher_;
  const Time origin_;  // The times in its envelopes count from here.
  const Duration heartbeat_;
  wire::MessageSink& sink_;
  const std::string route_;
  ReplicaSet& replicas_;
  wire::EnvelopeWriter writer_;
  fb::EnvelopeT control_;
  bool control_due_ = false;
  bool broken_ = false;

  SendWindow window_;
  SenderSet senders_;
  NoteSender notes_out_;
  NoteReceiver notes_in_;

  uint64_t received_ = 0;  // The highest of the peer's messages,
  Time received_at_;       // and when that was read.
  size_t unacked_pieces_ = 0;
  size_t unacked_bytes_ = 0;
  size_t flushed_bytes_ = 0;  // The bytes of frames in this call of Flush.
  size_t repeats_ = 0;        // The requests repeated in this heartbeat.
  uint32_t told_rate_ = 0;    // The last rate that was sent in this heartbeat.
  bool peer_is_narrow_ = false;
  Time last_heard_;
  Time last_flush_;
  Time last_control_;
  Time next_beat_;
  bool posted_input_ = false;  // Since the last Flush.
  Time last_input_ = Time::min();
  Time next_input_by_;
};

// The piece of a message, as a replica takes it.
Piece PieceOf(const fb::Envelope& envelope, const wire::Message& message,
              const state::Freshness& freshness);
// A piece's envelope, without the members that the link fills in.
wire::PieceEnvelope EnvelopeOf(const Piece& piece, uint32_t channel, Time now, Time origin = {});
// The freshness of the envelope's beat at index `place`, on our clock.
state::Freshness FreshnessOfBeat(const fb::Envelope& envelope, uint32_t place,
                                 const PeerClock& clock, Time now);

}  // namespace mirrorbus::sync
