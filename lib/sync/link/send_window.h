// What one side of a link may have in flight: about what the path delivers in a round trip.
#pragma once

#include <array>
#include <cstdint>
#include <deque>

#include "lib/sync/link/peer_clock.h"
#include "lib/sync/link/rate_estimate.h"

namespace mirrorbus::sync {

// Kernel and ZeroMQ buffers hide a backlog, so only the window bounds it. The window numbers
// outgoing messages, and measures the path from when the peer says that it read them.
class SendWindow {
 public:
  static constexpr size_t kMaxBytes = size_t{32} << 20;
  static constexpr size_t kMaxMessages = 4096;
  // The most room beyond what the round trip needs, for a peer that reads in batches.
  static constexpr size_t kMaxSpareBytes = size_t{2} << 20;
  // The least that the window allows, until the path has shown a limit.
  static constexpr size_t kFirstBytes = size_t{8} << 10;
  // Such a piece takes a third of a second at 32 kbit/s.
  static constexpr size_t kLeastPieceBytes = 1280;

  // Control envelopes with no notes are never held back.
  enum class MessageKind : uint8_t { kPiece, kNotes, kControl };

  // Messages are numbered on from `last_number`.
  SendWindow(uint64_t last_number, Time now)
      : last_number_(last_number), seen_(last_number), seen_sent_at_(now), clock_(now) {}

  uint64_t next_number() const { return last_number_ + 1; }
  uint64_t seen() const { return seen_; }
  // When the newest message that the peer has said it read was sent.
  Time seen_sent_at() const { return seen_sent_at_; }
  bool Allows(MessageKind kind) const;
  // A piece that the window allows still waits until this time, when the path will have carried
  // enough of the oldest message.
  Time NextPieceAt() const { return flight() < limit_ ? Time() : RoomAt(); }
  size_t piece_bytes() const { return piece_bytes_; }
  // Whether the peer should ack at once a message that adds this much.
  bool NeedsAckAfter(size_t bytes) const { return 2 * (flight() + bytes) >= limit_; }
  // The path is empty, and the next message is to time it: send a control envelope with a probe.
  bool NeedsProbe() const { return emptying_ && flight() == 0; }
  void OnSent(MessageKind kind, size_t bytes, Time now);

  // Learns from a control envelope what the peer has read. `poll_gap` is the time since this side
  // last looked at the link.
  void OnControl(const fb::Envelope& envelope, Duration poll_gap, Time now);
  // Brings the window's timers up to `now`. Call it before Allows.
  void Advance(Time now);

  const PeerClock& clock() const { return clock_; }
  // The smoothed round trip, including queues on the way. Zero until it is known.
  Duration round_trip() const { return round_trip_; }
  double rate() const { return rate_.rate(); }
  double arrival_rate() const { return rate_.arrival_rate(); }
  // Whether the path is known to be slow, or has lately had a queue.
  bool narrow(Time now) const;
  size_t flight() const { return flight_[0] + flight_[1]; }
  uint64_t delivered() const { return delivered_; }
  size_t limit() const { return limit_; }
  // Whether the peer should have read the oldest piece some time ago.
  bool overdue() const { return overdue_; }

 private:
  struct SentMessage {
    uint64_t number = 0;
    Time sent_at;
    uint32_t bytes = 0;
    uint32_t flight = 0;  // The bytes in flight, including this message's.
    MessageKind kind = MessageKind::kControl;
  };
  // The longest waits of one round trip.
  struct RoundWaits {
    Duration peer_batch{};  // For the peer to read several pieces at once.
    Duration poll_gap{};    // For this side to read an ack.
  };

  void OnSeen(uint64_t seen, Time seen_at, Duration inbound_wait, Time now);
  void Resize();
  Time RoomAt() const;

  uint64_t last_number_;
  uint64_t seen_;
  Time seen_sent_at_;
  Time seen_left_at_;                 // When that message got past the queues on its way.
  std::deque<SentMessage> paced_;     // Unseen pieces and notes.
  std::deque<SentMessage> controls_;  // The other unseen messages, but for any past kMaxMessages.
  std::array<size_t, 2> flight_{};
  size_t pieces_ = 0;
  uint64_t delivered_ = 0;

  PeerClock clock_;
  size_t timed_bytes_ = 0;
  RateEstimate rate_;
  Duration round_trip_{};
  Time queued_until_;
  uint64_t round_end_ = 0;  // The round is over when the peer has seen this message.
  RoundWaits round_;
  RoundWaits last_round_;
  Duration usual_poll_gap_{};

  size_t limit_ = kFirstBytes;
  size_t piece_bytes_ = kLeastPieceBytes;
  Duration overdue_after_{};
  bool overdue_ = false;
  bool emptying_ = false;
  bool emptied_ = false;
  uint64_t timed_probe_ = 0;  // The clock's period ends when the peer has seen this message.
};

}  // namespace mirrorbus::sync
