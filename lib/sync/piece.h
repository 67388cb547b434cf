// Cutting frames into pieces.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/state/freshness.h"
#include "lib/state/hash.h"
#include "lib/wire/body.h"

namespace mirrorbus::sync {

// As fb::Piece, less the channel, with its bytes and what its envelope says of it.
struct Piece {
  uint64_t number = 0;
  uint32_t request = 0;
  uint32_t offset = 0;
  uint32_t total = 0;
  wire::Body bytes;
  uint64_t hash = 0;           // Of a frame that has several pieces.
  bool more = false;           // Another frame follows, in answer to the same request.
  state::Freshness freshness;  // With the last piece.
  uint32_t cells = 0;          // That making the frame visited. It does not travel.
};

class FrameCutter {
 public:
  FrameCutter() = default;
  // `whole` has all of the frame. Cutting starts at its offset.
  explicit FrameCutter(Piece whole) : whole_(std::move(whole)) {
    whole_.total = whole_.bytes.size();
  }

  bool done() const { return whole_.offset == whole_.total; }
  const Piece& whole() const { return whole_; }

  Piece Next(size_t most_bytes) {
    if (whole_.offset == 0 && whole_.total <= most_bytes) return std::exchange(whole_, {});
    if (whole_.hash == 0) whole_.hash = state::Hash(whole_.bytes.bytes);
    Piece piece = whole_;
    piece.bytes = whole_.bytes.Slice(whole_.offset,
                                     std::min<size_t>(most_bytes, whole_.total - whole_.offset));
    whole_.offset += piece.bytes.size();
    if (done()) {
      whole_ = {};
    } else {
      piece.freshness = {};
    }
    return piece;
  }

 private:
  Piece whole_;
};

}  // namespace mirrorbus::sync
