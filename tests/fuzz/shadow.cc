#include "tests/fuzz/shadow.h"

#include "lib/wire/envelope.h"
#include "tests/fuzz/target.h"

namespace mirrorbus::fuzz {

bool Shadow::Take(const wire::Body& body) {
  const absl::StatusOr<wire::Frame> frame = wire::OpenFrame(body);
  if (!frame.ok()) return false;
  if (frame->kind == wire::FrameKind::kBaseline) {
    absl::StatusOr<wire::BaselineStart> opening = wire::ReadOrigin(*frame, kFuzzLimits);
    if (!opening.ok()) return false;
    store_ = std::move(opening->store);
  }
  wire::Contents contents;
  if (!store_ || !wire::CheckFrame(*frame, *store_, contents, kFuzzLimits).ok()) return false;
  if (frame->kind == wire::FrameKind::kDigests) {
    wire::DifferingRanges(*frame, *store_);
    return true;
  }
  store_->SetJournaling(frame->head.commit % 2 == 0);
  wire::ApplyFrame(contents, *store_);
  store_->ClearJournals();
  store_->head = frame->head;
  return true;
}

void Sealer::Seal(sim::Packet& packet) {
  wire::EnvelopeReader reader;
  const fb::Envelope* envelope = reader.Open(packet.message());
  if (envelope == nullptr || envelope->piece() == nullptr) return;
  Shadow& shadow = shadows_[{packet.route, envelope->piece()->channel()}];
  if (!shadow.Take(packet.piece) || shadow.store()->head.time % 2 != 0) return;
  Input frame(packet.piece.bytes.begin(), packet.piece.bytes.end());
  auto* head = const_cast<fb::Head*>(fb::GetFrame(frame.data())->head());
  *head = {head->epoch(), head->commit(), shadow.store()->Digest(), head->time()};
  packet.piece = wire::Body::Own(std::move(frame));
}

}  // namespace mirrorbus::fuzz
