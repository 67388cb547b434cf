// The frames that a receiver may hold only in part, kept so that sending can go on from there.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "lib/sync/piece.h"
#include "lib/sync/send/frame_source.h"

namespace mirrorbus::sync {

// It outlives a sender and its session. It has the frames of several pieces that are in flight,
// which the link's window bounds, and the last kMaxHeld others that are not acked.
class KeptFrames {
 public:
  struct Frame {
    FrameSource::Reply reply;
    RequestKind kind = RequestKind::kDelta;  // What it answered. A live frame counts as a delta.
    Position position;
    state::Freshness freshness;
    uint64_t hash = 0;
    uint64_t last_message = 0;  // The link's number for its latest piece.
  };
  struct Resumption {
    Frame frame;
    uint32_t offset = 0;
  };

  // `seen` is the last message that the peer has read.
  void Add(Frame frame, uint64_t seen);
  // Another piece of the last frame has gone.
  void OnPiece(uint64_t message) { frames_.back().last_message = message; }
  // The receiver is verified there, and so needs no frame that is as old.
  void OnAck(const Position& ack);
  // A frame that the request holds in part and that answers it. Forgets all the others.
  std::optional<Resumption> Take(const Request& request);

  bool empty() const { return frames_.empty(); }
  size_t bytes() const;

 private:
  std::deque<Frame> frames_;
};

}  // namespace mirrorbus::sync
