// What one receiver gets of one source: its baseline, its window and its requests.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "lib/sync/piece.h"
#include "lib/sync/supply.h"

namespace mirrorbus::sync {

// Where a state is, as beats and acks tell it.
struct Position {
  uint64_t epoch = 0;
  uint64_t commit = 0;
  uint64_t digest = 0;
};

// A feed answers requests. Once an answer has brought its receiver to the present, it also pushes
// each new commit, while the window is open. It queues nothing: frames are made as they are sent.
class Feed {
 public:
  static constexpr size_t kWindowFrames = 64;
  static constexpr size_t kWindowBytes = size_t{1} << 20;
  static constexpr size_t kMaxRequests = 8;  // Further ones are dropped, and asked again.

  struct Counters {
    uint64_t frames = 0;
    uint64_t bytes = 0;
    uint64_t conflated = 0;  // Commits that had no frame of their own.
    uint64_t resends = 0;
    uint64_t repairs = 0;  // Answers with a delta or digests.
    uint64_t baselines = 0;
    uint64_t divergences = 0;  // Acks with a wrong digest, and requests to compare.
    uint64_t requests_dropped = 0;
    Counters& operator+=(const Counters& other);
  };

  // `id` differs among the feeds of one source.
  Feed(Supply& source, uint64_t id, Duration min_interval)
      : source_(source), id_(id), min_interval_(min_interval) {}

  void OnRequest(Request request);
  // False if the ack's digest is not that commit's.
  bool OnAck(const Position& ack, Time now);

  // The next piece, if one is due. `sent` is the link's running total before it.
  std::optional<Piece> Next(Time now, uint64_t sent);
  // When Next or OnTimer has something to do even if nothing arrives.
  Time Deadline() const;
  // Acts on a missing ack. The link's peer has read up to `seen`. Returns true if it cannot tell a
  // lost frame from a slow reader, and needs a probe.
  bool OnTimer(Time now, uint64_t seen);

  bool pushing() const { return live_ && current(); }
  // Where the receiver should be once it has read all that was sent.
  std::optional<Position> Beat() const;
  // True if that gives it something to push.
  bool Refresh() { return source_.Refresh(); }
  uint64_t last_frame() const { return last_frame_; }
  // The newest commit that the receiver is known to hold, or 0.
  uint64_t confirmed() const { return current() ? confirmed_ : 0; }
  // How many commits it has yet to ack; 0 until it has acked one.
  uint64_t lag() const { return confirmed() == 0 ? 0 : source_.head().commit - confirmed(); }
  // The oldest base that it may need a delta from.
  uint64_t oldest_base() const { return pushing() ? base_ : UINT64_MAX; }
  size_t unacked_frames() const { return unacked_.size(); }
  size_t unacked_bytes() const { return unacked_bytes_; }
  bool window_open() const {
    return unacked_.size() < kWindowFrames && unacked_bytes_ < kWindowBytes;
  }
  const Counters& counters() const { return counters_; }

 private:
  struct Unacked {
    uint64_t commit = 0;
    size_t bytes = 0;
    Time time;               // Of its last piece.
    uint64_t link_sent = 0;  // Before its last piece.
    bool resent = false;
  };
  bool current() const { return source_.ready() && source_.head().epoch == sent_.epoch; }
  bool CanPush() const;
  void StartReply(Time now);
  void Start(wire::Body frame, uint64_t number, uint32_t request, bool resent);
  void ForgetUnacked();

  Supply& source_;
  uint64_t id_;
  Duration min_interval_;
  std::deque<Request> requests_;
  Cutter outgoing_;
  bool outgoing_tracked_ = false;

  bool live_ = false;
  bool resend_ = false;
  Position sent_;
  uint64_t base_ = 0;
  uint64_t confirmed_ = 0;
  uint64_t last_frame_ = 0;
  Time next_push_;
  std::deque<Unacked> unacked_;
  size_t unacked_bytes_ = 0;
  Time timer_start_;
  RetryTimer retry_;
  Counters counters_;
};

}  // namespace mirrorbus::sync
