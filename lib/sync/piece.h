// Cutting frames into pieces, and putting them together again.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "lib/wire/frame.h"
#include "lib/wire/message.h"

namespace mirrorbus::sync {

// As fb::Piece, less the channel, with its bytes.
struct Piece {
  uint64_t number = 0;
  uint32_t request = 0;
  uint32_t offset = 0;
  uint32_t total = 0;
  wire::Body bytes;
};

class Cutter {
 public:
  Cutter() = default;
  Cutter(wire::Body frame, uint64_t number, uint32_t request)
      : frame_(std::move(frame)), number_(number), request_(request) {}

  bool done() const { return offset_ == frame_.size(); }
  Piece Next() {
    const size_t size = std::min(wire::kPieceBytes, frame_.size() - offset_);
    Piece piece{number_, request_, offset_, static_cast<uint32_t>(frame_.size()),
                frame_.Slice(offset_, size)};
    offset_ += size;
    if (done()) *this = {};
    return piece;
  }

 private:
  wire::Body frame_;
  uint64_t number_ = 0;
  uint32_t request_ = 0;
  uint32_t offset_ = 0;
};

// One frame at a time: a frame that misses a piece is lost. Memory grows only as bytes arrive.
class Assembler {
 public:
  std::optional<wire::Body> Add(const Piece& piece) {
    if (piece.offset == 0 && piece.total == piece.bytes.size()) return piece.bytes;
    if (piece.offset == 0 && piece.total <= wire::kMaxFrameBytes) {
      bytes_.clear();
      first_ = {piece.number, piece.request, 0, piece.total};
    }
    if (piece.number != first_.number || piece.request != first_.request ||
        piece.total != first_.total || piece.offset != bytes_.size() ||
        piece.bytes.size() > first_.total - bytes_.size()) {
      return std::nullopt;
    }
    bytes_.insert(bytes_.end(), piece.bytes.bytes.begin(), piece.bytes.bytes.end());
    if (bytes_.size() < first_.total) return std::nullopt;
    first_ = {};
    return wire::Body::Own(std::exchange(bytes_, {}));
  }
  // The request whose reply has only partly arrived, or 0.
  uint32_t unfinished_reply() const { return first_.request; }

 private:
  Piece first_;
  std::vector<uint8_t> bytes_;
};

}  // namespace mirrorbus::sync
