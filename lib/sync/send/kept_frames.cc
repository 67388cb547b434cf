#include "lib/sync/send/kept_frames.h"

#include <algorithm>

namespace mirrorbus::sync {
namespace {

// Turns a kept frame into a reply to `request`. False if the frame does not answer it.
bool AdaptToRequest(KeptFrame& frame, const Request& request) {
  FrameSource::Reply& reply = frame.reply;
  if (frame.kind != request.kind || frame.position.epoch != request.epoch ||
      frame.position.commit < request.base) {
    return false;
  }
  if (request.kind == RequestKind::kRanges) {
    std::vector<state::SlotRange> wanted = request.ranges;
    if (!RemoveRanges(wanted, reply.covered)) return false;
    reply.rest = RestOf(request, reply.covered);
  } else if (request.kind != RequestKind::kBaseline && reply.base) {
    if (*reply.base > request.base) return false;
    reply.base = request.base;
  }
  if (reply.rest) reply.rest->id = request.id;
  return true;
}

}  // namespace

void KeptFrames::Add(KeptFrame frame, uint64_t seen) {
  while (frames_.size() >= kMaxHeld && frames_.front().last_message <= seen) frames_.pop_front();
  frames_.push_back(std::move(frame));
}

size_t KeptFrames::bytes() const {
  size_t sum = 0;
  for (const KeptFrame& frame : frames_) sum += frame.reply.frame.size();
  return sum;
}

void KeptFrames::OnAck(const Position& ack) {
  while (!frames_.empty() && (frames_.front().position.epoch != ack.epoch ||
                              frames_.front().position.commit <= ack.commit)) {
    frames_.pop_front();
  }
}

std::optional<KeptFrames::Resumption> KeptFrames::Take(const Request& request) {
  for (KeptFrame& frame : std::exchange(frames_, {})) {
    const auto held = std::ranges::find(request.held, frame.hash, &HeldPrefix::hash);
    if (held != request.held.end() && held->bytes < frame.reply.frame.size() &&
        AdaptToRequest(frame, request)) {
      return Resumption{std::move(frame), static_cast<uint32_t>(held->bytes)};
    }
  }
  return std::nullopt;
}

}  // namespace mirrorbus::sync
