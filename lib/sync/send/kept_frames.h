// The frames that a receiver may hold only in part, kept so that sending can go on from there.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "lib/sync/piece.h"
#include "lib/sync/send/frame_source.h"

namespace mirrorbus::sync {

struct KeptFrame {
  FrameSource::Reply reply;
  RequestKind kind =
      RequestKind::kDelta;  // The request that it answered. A live frame counts as a delta.
  Position position;
  state::Freshness freshness;
  uint64_t hash = 0;
  uint64_t last_message = 0;  // The link's number for its latest piece.
};

// These outlive a sender and its session. They are the frames of several pieces that are in flight,
// which the link's window bounds, and the last kMaxHeld others that are not acked.
class KeptFrames {
 public:
  struct Resumption {
    KeptFrame frame;
    uint32_t offset = 0;
  };

  // `seen` is the last message that the peer has read.
  void Add(KeptFrame frame, uint64_t seen);
  // Another piece of the last frame has gone.
  void OnPiece(uint64_t message) { frames_.back().last_message = message; }
  // Forgets the frames that are no newer than the acked commit.
  void OnAck(const Position& ack);
  // Finds a frame that answers the request and has arrived in part. Forgets all the others.
  std::optional<Resumption> Take(const Request& request);

  bool empty() const { return frames_.empty(); }
  size_t bytes() const;

 private:
  std::deque<KeptFrame> frames_;
};

}  // namespace mirrorbus::sync
