#include "lib/sync/send/frame_source.h"

namespace mirrorbus::sync {

using wire::FrameKind;

wire::Body FrameSource::Mark() {
  return *wire::EncodeFrame(store(), Spec(FrameKind::kMark, false));
}

wire::Body FrameSource::Push(uint64_t base) {
  if (auto frame = Delta(base, RequestKind::kDelta)) return *std::move(frame);
  return Mark();
}

// The frames of a stream are never heavy, since each has about kReplyBytes.
bool FrameSource::PrepareAnswer(const Request& request, uint64_t sender_id, Time now) {
  if (tiered_) ChooseAllTiers();
  if (offloader_ == nullptr) return true;
  if (request.kind != RequestKind::kBaseline && request.kind != RequestKind::kRanges &&
      request.epoch == head().epoch && request.base <= head().commit) {
    return Prepare(request.base, request.kind, request, sender_id, now);
  }
  deferred_.reset();
  return true;
}

bool FrameSource::Prepare(uint64_t base, RequestKind kind, std::optional<Request> request,
                          uint64_t sender_id, Time now) {
  if (deferred_ && deferred_->made_at && deferred_->made_at->epoch == head().epoch &&
      deferred_->made_at->commit == head().commit && deferred_->base == base &&
      deferred_->kind == kind && deferred_->request.has_value() == request.has_value()) {
    return true;
  }
  deferred_.reset();
  if (!offloader_->Heavy(WorkOf(base, kind))) return true;
  deferred_ = std::make_unique<DeferredFrame>(
      DeferredFrame{base, kind, std::move(request), sender_id, now});
  sender_waits_ = offloader_->senders_wait = offloader_->frames_deferred = true;
  offloader_->AskForTurn();
  return false;
}

std::optional<FrameSource::Reply> FrameSource::TakePrepared() {
  if (!deferred_) return std::nullopt;
  return std::move(std::exchange(deferred_, nullptr)->reply);
}

void FrameSource::MakeDeferredFrames(std::vector<FrameSource*> sources, const void* owner) {
  if (sources.empty()) return;
  // Spec makes a view record its present step. That is done here, not on the other thread.
  for (FrameSource* source : sources) {
    if (!source->ready()) continue;
    const DeferredFrame& deferred = *source->deferred_;
    if (source->tiered_ && !deferred.request)
      source->ChooseTiers(deferred.base, deferred.time, deferred.time);
    source->Spec(FrameKind::kDelta, /*lasting=*/true);
  }
  const auto work = [sources] {
    const Reply* last = nullptr;
    for (FrameSource* source : sources) {
      if (!source->ready()) continue;
      DeferredFrame& deferred = *source->deferred_;
      deferred.reply = deferred.request
                           ? source->Answer(*deferred.request, deferred.sender_id, deferred.time)
                           : Reply{source->Push(deferred.base), deferred.base};
      if (!deferred.reply) continue;
      const bool shared = last != nullptr && last->frame.owner == deferred.reply->frame.owner;
      deferred.reply->hash = shared ? last->hash : state::Hash(deferred.reply->frame.bytes);
      last = &*deferred.reply;
    }
  };
  sources.front()->offloader_->Start(owner, work, [sources] {
    for (FrameSource* source : sources) {
      source->deferred_->made_at =
          source->ready() ? Position{source->head().epoch, source->head().commit} : Position();
    }
  });
}

std::optional<FrameSource::Reply> FrameSource::AnswerRanges(const Request& request,
                                                            uint64_t sender_id, Time now) {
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
  PinHistory(sender_id, stream.base, now);
  return Reply{*std::move(frame), std::nullopt, covered, RestOf(stream, covered)};
}

std::optional<FrameSource::Reply> FrameSource::Answer(const Request& request, uint64_t sender_id,
                                                      Time now) {
  if (!ready() || request.epoch != head().epoch) return std::nullopt;
  if (request.base > head().commit) return Reply{Mark()};
  if (request.kind == RequestKind::kBaseline || request.kind == RequestKind::kRanges) {
    return AnswerRanges(request, sender_id, now);
  }
  const bool comparing = request.kind == RequestKind::kCompare;
  std::optional<wire::Body> delta;
  if (request.kind != RequestKind::kDigests) delta = Delta(request.base, request.kind);
  PinHistory(sender_id, delta && !comparing ? std::nullopt : std::optional(head().commit), now);
  if (delta) return Reply{*std::move(delta), request.base};
  wire::FrameSpec spec = Spec(FrameKind::kDigests, true);
  spec.range_digests = true;
  return Reply{*wire::EncodeFrame(store(), spec)};
}

}  // namespace mirrorbus::sync
