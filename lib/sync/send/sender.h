// What one receiver gets of one source: answers to its requests, and then each new commit.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "lib/sync/send/kept_frames.h"
#include "lib/sync/send/sender_state.h"

namespace mirrorbus::sync {

// A sender answers a request with as many frames as that takes. Once an answer has brought its
// receiver to the present, it also pushes each new commit. It queues nothing: a frame is made when
// the link has room for its first piece. It sends nothing twice unless its receiver asks again.
class Sender {
 public:
  // Pushes pause while this much is unacked, not counting what is too recent to have been acked.
  static constexpr size_t kWindowFrames = 64;
  static constexpr size_t kWindowBytes = size_t{1} << 20;
  // They also pause at this many unacked frames, however recent.
  static constexpr size_t kMaxUnackedFrames = 1000;
  // As `min_interval`, this makes a sender that only answers requests.
  static constexpr Duration kNoPushes = Duration::max();

  struct Counters {
    uint64_t frames = 0;
    uint64_t bytes = 0;
    uint64_t conflated = 0;  // Commits that had no frame of their own.
    uint64_t resends = 0;    // Answers to a request whose first answer was lost.
    uint64_t repairs = 0;    // Answers with a delta or digests.
    uint64_t baselines = 0;
    uint64_t divergences = 0;       // Acks with a wrong digest, and requests to compare.
    uint64_t requests_dropped = 0;  // Those that a newer one replaced before they were answered.
    Counters& operator+=(const Counters& other);
  };

  // What a sender needs to know of its link in order to make a piece.
  struct LinkStatus {
    Time now;
    uint64_t message = 0;  // The number of the link's next message.
    uint64_t seen = 0;     // The last message that the peer has read.
    size_t piece_bytes = wire::kPieceBytes;
    Duration round_trip{};
    double narrow_rate = 0;  // The bytes a second that the link carries, if it is narrow.
  };

  // `id` differs among the senders of one source. `kept` is from an earlier sender to this
  // receiver.
  Sender(FrameSource& source, uint64_t id, Duration min_interval,
         std::shared_ptr<KeptFrames> kept = nullptr);

  // `message` is the number of the request's message, and `seen` the last that the peer had read.
  void OnRequest(Request request, uint64_t message, uint64_t seen);
  // Returns false if the ack's digest is wrong for its commit.
  bool OnAck(const Position& ack, Time now);
  void SetMinInterval(Duration min_interval);
  // Once `commit` has been sent, no push starts before `until`. This replaces any earlier hold.
  void HoldPushesAfter(uint64_t commit, Time until) {
    hold_after_ = commit;
    hold_until_ = until;
  }
  // For a publisher's sender: acks come from the topic's home, which may be far beyond the link.
  void ExpectDistantAcks() { distant_acks_ = true; }

  bool HasPiece(Time now) const;
  // The next piece, if one is due.
  std::optional<Piece> Next(const LinkStatus& link);
  // When Next or OnTimer has something to do even if nothing arrives.
  Time Deadline() const;
  // True if an ack is overdue, so that the receiver needs a beat with a probe.
  bool OnTimer(Time now);

  bool pushing() const { return live() && current() && min_interval_ != kNoPushes; }
  // Whether the receiver is in the middle of a stream, or of a frame.
  bool transferring() const { return IsInStream(state_) || !kept_->empty(); }
  const KeptFrames& kept() const { return *kept_; }
  // Makes the source keep the history that the transfer needs, for kTransferLife.
  void PinHistory(Time now) const;

  struct Beat {
    Position position;  // Where the receiver should be once it has read all that was sent.
    state::Freshness freshness;
  };
  std::optional<Beat> NextBeat() const;
  // Lets the source move on at a heartbeat. True if there is then something to push.
  bool Refresh() { return !source_.busy() && source_.Refresh(); }
  uint64_t epoch() const { return sent_.epoch; }
  const FrameSource& source() const { return source_; }
  uint64_t last_frame() const { return last_frame_; }
  // The newest commit that the receiver is known to hold, or 0.
  uint64_t confirmed() const { return current() ? confirmed_ : 0; }
  // How many commits the receiver has yet to ack; 0 until it has acked one.
  uint64_t lag() const { return confirmed() == 0 ? 0 : source_.head().commit - confirmed(); }
  // How long the oldest unacked frame, or the stream, has been under way.
  Duration LagAt(Time now) const;
  // The oldest commit from which the receiver may need a delta.
  uint64_t oldest_base() const { return pushing() ? base_ : UINT64_MAX; }
  size_t unacked_frames() const { return unacked_.size(); }
  size_t unacked_bytes() const {
    return unacked_.empty() ? 0 : counters_.bytes - unacked_.front().bytes_before;
  }
  bool window_open() const;
  const Counters& counters() const { return counters_; }

 private:
  struct UnackedFrame {
    uint64_t commit = 0;
    uint64_t bytes_before = 0;  // The bytes of all earlier frames.
    Time started;
    Time sent;  // When its latest piece went.
  };
  bool current() const { return source_.ready() && source_.head().epoch == sent_.epoch; }
  bool live() const { return IsPushing(state_); }
  void CheckInvariants() const;
  bool CanPush() const;
  bool CanReply() const;
  Time PushAllowedAt() const;
  Time NextPush() const;
  void Push(const LinkStatus& link);
  KeptFrame Describe(FrameSource::Reply reply, RequestKind kind, Time now) const;
  void Reply(Time now);
  void Start(KeptFrame frame, Piece whole, Time now);

  FrameSource& source_;
  uint64_t id_;
  Duration min_interval_;
  std::shared_ptr<KeptFrames> kept_;

  SenderState state_ = SenderState::kNew;
  std::optional<Request> request_;  // A request whose answer has not begun.
  std::optional<Request> rest_;     // What is left of the request that is being answered.
  uint64_t request_message_ = 0;
  uint32_t answered_ = 0;        // The id of the last request to be answered.
  uint64_t answer_message_ = 0;  // The link's number for the latest piece of that answer.
  uint64_t stream_base_ = 0;     // The commit at which the stream began, if it is in one.
  Time stream_started_;
  bool pinned_ = false;  // The source keeps history for this sender, until its next small frame.
  Time next_pin_;        // When a stream next renews its pin.
  FrameCutter outgoing_;
  std::optional<KeptFrame> unkept_;  // The outgoing frame, until its first piece is cut.

  Position sent_;
  uint64_t base_ = 0;
  uint64_t confirmed_ = 0;
  uint64_t last_frame_ = 0;
  Time last_push_ = Time::min();
  uint64_t hold_after_ = 0;
  Time hold_until_ = Time::min();
  Time link_free_at_ = Time::min();  // For tiers: when a narrow link has carried the last push.
  std::deque<UnackedFrame> unacked_;
  Time in_flight_since_;  // Frames sent after this cannot have been acked yet.
  bool distant_acks_ = false;
  std::optional<Duration> quickest_ack_;  // Measured only for distant acks.
  Duration round_trip_{};
  Time timer_start_;
  RetryTimer retry_;
  Counters counters_;
};

}  // namespace mirrorbus::sync
