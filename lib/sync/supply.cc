#include "lib/sync/supply.h"

namespace mirrorbus::sync {

using wire::FrameKind;

wire::Body Supply::Mark() { return *wire::EncodeFrame(store(), Spec(FrameKind::kMark, false)); }

wire::Body Supply::Push(uint64_t base) {
  if (auto frame = Delta(base, RequestKind::kDelta)) return *std::move(frame);
  return Mark();
}

std::optional<Supply::Reply> Supply::AnswerRanges(const Request& request, uint64_t asker,
                                                  Time now) {
  const bool first = request.kind == RequestKind::kBaseline;
  const std::vector<state::SlotRange> wanted = first ? wire::AllSlots(store()) : request.ranges;
  for (const state::SlotRange& range : wanted) {
    if (range.collection >= store().collections() || range.first >= range.end ||
        range.end > state::kMaxSlots) {
      return std::nullopt;
    }
  }
  wire::FrameSpec spec = Spec(first ? FrameKind::kBaseline : FrameKind::kRanges, first);
  state::ChangeSet changes;
  const std::vector<state::SlotRange> covered =
      wire::ChooseRanges(store(), spec.visible, wanted, kReplyBytes, changes);
  spec.changes = &changes;
  spec.ranges = covered;
  std::optional<wire::Body> frame = wire::EncodeFrame(store(), spec);
  if (!frame) return std::nullopt;
  if (first && covered == wanted) return Reply{*std::move(frame), head().commit};
  const Request stream{.id = request.id,
                       .epoch = request.epoch,
                       .base = first ? head().commit : request.base,
                       .ranges = wanted,
                       .close = first || request.close};
  Hold(asker, stream.base, now);
  return Reply{*std::move(frame), std::nullopt, covered, RestOf(stream, covered)};
}

std::optional<Supply::Reply> Supply::Answer(const Request& request, uint64_t asker, Time now) {
  if (!ready() || request.epoch != head().epoch) return std::nullopt;
  if (request.base > head().commit) return Reply{Mark()};
  if (request.kind == RequestKind::kBaseline || request.kind == RequestKind::kRanges) {
    return AnswerRanges(request, asker, now);
  }
  const bool comparing = request.kind == RequestKind::kCompare;
  std::optional<wire::Body> delta;
  if (request.kind != RequestKind::kDigests) delta = Delta(request.base, request.kind);
  Hold(asker, delta && !comparing ? std::nullopt : std::optional(head().commit), now);
  if (delta) return Reply{*std::move(delta), request.base};
  wire::FrameSpec spec = Spec(FrameKind::kDigests, true);
  spec.range_digests = true;
  return Reply{*wire::EncodeFrame(store(), spec)};
}

}  // namespace mirrorbus::sync
