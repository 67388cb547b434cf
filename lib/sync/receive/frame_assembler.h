// Putting frames together from their pieces.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "lib/sync/piece.h"
#include "lib/sync/request.h"
#include "lib/sync/timing.h"

namespace mirrorbus::sync {

// A frame is known by its hash, so its pieces may come in any order, from any request and in any
// session. Memory grows only as bytes arrive.
class FrameAssembler {
 public:
  // Returns the whole frame if this piece completes it.
  std::optional<Piece> Add(const Piece& piece, Time now);
  // The frames that have arrived in part, the latest first.
  std::vector<HeldPrefix> held() const;
  // Unfinished frames that were given up: for the limit of kMaxHeld, or after kTransferLife.
  uint64_t abandoned() const { return abandoned_; }

 private:
  // This many pieces are kept beyond a gap. Others are dropped, and come again with the rest.
  static constexpr size_t kMaxPiecesAhead = 4096;

  struct PartialFrame {
    uint64_t hash = 0;
    uint32_t total = 0;
    std::vector<uint8_t> bytes;
    std::map<uint32_t, wire::Body> ahead;  // Pieces beyond a gap, by offset.
    size_t ahead_bytes = 0;
    state::Freshness freshness;
    Time last_piece;

    void Append(uint32_t offset, const wire::Body& piece);
  };

  std::list<PartialFrame> partials_;  // The latest first.
  uint64_t abandoned_ = 0;
};

}  // namespace mirrorbus::sync
