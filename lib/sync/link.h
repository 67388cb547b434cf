// One session between a client and a broker, as either of them runs it.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "lib/sync/feed.h"
#include "lib/sync/replica_set.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::sync {

// It shares the link fairly among feeds, bounds the bytes that the peer has not read, batches acks
// and beats, and delivers notes once and in order. It expects no more of the network than UDP
// gives.
class Link {
 public:
  // What the peer may have unread. A message costs kMessageCost plus the size of its piece.
  static constexpr uint64_t kWindowBytes = uint64_t{2} << 20;
  static constexpr uint64_t kMessageCost = 512;
  // With more notes unacknowledged than either of these, the link is broken.
  static constexpr size_t kMaxNotes = size_t{1} << 18;
  static constexpr size_t kMaxNoteBytes = size_t{256} << 20;

  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void OnNote(const fb::Note& note) = 0;
    virtual void OnAck(uint32_t /*channel*/, const Feed& /*feed*/) {}
  };

  // `replicas` receive the peer's frames; their owner steps them.
  Link(uint64_t session, Duration heartbeat, wire::Outlet& outlet, std::string route,
       ReplicaSet& replicas, Time now);

  uint64_t session() const { return session_; }
  Time last_heard() const { return last_heard_; }
  bool broken() const { return broken_; }
  bool overflowed() const { return notes_.size() == kMaxNotes || note_bytes_ > kMaxNoteBytes; }
  uint64_t unread_bytes() const { return sent_ - seen_; }
  size_t notes_unread() const { return notes_.size(); }
  size_t note_bytes_unread() const { return note_bytes_; }

  Feed& AddFeed(uint32_t channel, Supply& source, uint64_t id, Duration min_interval);
  void RemoveFeed(uint32_t channel);
  const Feed* FindFeed(uint32_t channel) const;
  // The feed's source has changed.
  void WakeFeed(uint32_t channel);

  void Post(fb::NoteBodyUnion note);
  // Makes the next Flush send something.
  void Ping() { control_due_ = true; }

  void Receive(const fb::Envelope& envelope, const wire::Message& message, Time now,
               Handler& handler);
  void Flush(Time now);
  Time Deadline() const;

 private:
  struct Entry {
    Feed feed;
    bool queued = false;
    bool timed = false;
  };
  void ReceiveNotes(const fb::Envelope& envelope, Handler& handler);
  void RunTimers(Time now);
  void AddBeat(uint32_t channel, const Feed& feed);
  void AddRotatingBeats();
  void SendControl(Time now);
  void SendPieces(Time now);
  void Send(std::span<const uint8_t> envelope, wire::Body piece);
  bool OwesAck() const { return unacked_messages_ != 0 || !replicas_.acks.empty(); }
  bool HasNotesToSend() const;

  const uint64_t session_;
  const Duration heartbeat_;
  wire::Outlet& outlet_;
  const std::string route_;
  ReplicaSet& replicas_;
  wire::EnvelopeWriter writer_;
  fb::EnvelopeT control_;
  bool control_due_ = false;
  bool broken_ = false;

  uint64_t sent_ = 0;
  uint64_t seen_ = 0;      // Of ours, by the peer.
  uint64_t received_ = 0;  // Of the peer's, by us.
  uint64_t echoed_ = 0;
  size_t unacked_messages_ = 0;
  Time last_heard_;
  Time last_control_;
  Time next_beat_;

  std::map<uint32_t, Entry> feeds_;
  std::deque<uint32_t> queue_;  // Feeds that may have a piece, in turn.
  std::vector<uint32_t> timed_;
  Time next_timer_ = kNever;
  uint32_t beat_channel_ = 0;

  std::deque<fb::NoteBodyUnion> notes_;  // Not yet acknowledged.
  size_t note_bytes_ = 0;
  size_t unacked_inputs_ = 0;  // Notes of the peer's.
  uint64_t first_note_ = 0;
  size_t notes_sent_ = 0;
  uint64_t sent_after_notes_ = 0;
  uint64_t notes_received_ = 0;
};

}  // namespace mirrorbus::sync
