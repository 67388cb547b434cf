#include "lib/sync/receive/frame_assembler.h"

#include <algorithm>

#include "lib/wire/frame.h"

namespace mirrorbus::sync {

void FrameAssembler::PartialFrame::Append(uint32_t offset, const wire::Body& piece) {
  if (offset > bytes.size()) {
    if (ahead.size() < kMaxPiecesAhead && ahead_bytes + piece.size() <= total &&
        ahead.emplace(offset, piece).second) {
      ahead_bytes += piece.size();
    }
  } else if (const size_t known = bytes.size() - offset; known < piece.size()) {
    // Doubling would copy half of a large frame in one step. Reserved pages cost nothing until
    // used.
    if (bytes.size() + piece.size() >= total / 32) bytes.reserve(total);
    bytes.insert(bytes.end(), piece.bytes.begin() + known, piece.bytes.end());
  }
}

std::optional<Piece> FrameAssembler::Add(const Piece& piece, Time now) {
  const bool whole = piece.offset == 0 && piece.total == piece.bytes.size();
  auto partial = std::ranges::find_if(partials_, [&piece](const PartialFrame& each) {
    return each.hash == piece.hash && each.total == piece.total;
  });
  if (partial != partials_.end()) {
    partial->last_piece = now;
    partials_.splice(partials_.begin(), partials_, partial);
  } else if (!whole && piece.total <= wire::kMaxFrameBytes) {
    partial = partials_.insert(partials_.begin(),
                               {.hash = piece.hash, .total = piece.total, .last_piece = now});
  }
  const bool tracked = partial != partials_.end();
  while (!partials_.empty() &&
         (partials_.size() > kMaxHeld || now - partials_.back().last_piece > kTransferLife)) {
    partials_.pop_back();
    ++abandoned_;
  }
  if (!tracked) return whole ? std::optional(piece) : std::nullopt;
  if (piece.offset > piece.total || piece.bytes.size() > piece.total - piece.offset)
    return std::nullopt;

  partial->freshness.Update(piece.freshness);
  partial->Append(piece.offset, piece.bytes);
  while (!partial->ahead.empty() && partial->ahead.begin()->first <= partial->bytes.size()) {
    const auto next = partial->ahead.extract(partial->ahead.begin());
    partial->ahead_bytes -= next.mapped().size();
    partial->Append(next.key(), next.mapped());
  }
  if (partial->bytes.size() < partial->total) return std::nullopt;
  Piece frame = piece;
  frame.offset = 0;
  frame.bytes = wire::Body::Own(std::move(partial->bytes));
  frame.freshness = partial->freshness;
  partials_.erase(partial);
  return frame;
}

std::vector<HeldPrefix> FrameAssembler::held() const {
  std::vector<HeldPrefix> held;
  held.reserve(partials_.size());
  for (const PartialFrame& partial : partials_)
    held.push_back({partial.hash, partial.bytes.size()});
  return held;
}

}  // namespace mirrorbus::sync
