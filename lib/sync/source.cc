#include "lib/sync/source.h"

#include <algorithm>

namespace mirrorbus::sync {
namespace {

using wire::FrameKind;

constexpr size_t kMaxCachedFrames = 8;
constexpr size_t kMaxKeptFrameBytes = size_t{1} << 20;
// A stream that asks for nothing in this time, or one beyond this many, closes by range digests.
constexpr Duration kPinLife = std::chrono::seconds(10);
constexpr size_t kMaxPins = 1024;
// While a stream lives, history has room for every entity's stamp as well.
constexpr size_t kPinnedBytesPerEntity = 2 * sizeof(state::Id);

}  // namespace

void Source::Reset(const state::Store* store) {
  store_ = store;
  history_.Reset(store != nullptr ? store->head : state::Head());
  exact_base_.reset();
  cache_.clear();
  pins_.clear();
}

void Source::Advance(state::ChangeSet& changes, const wire::Frame* received, Time now) {
  history_.Append(changes, head());
  cache_.clear();
  exact_base_ = received == nullptr ? std::optional(head().commit - 1) : std::nullopt;
  if (received != nullptr) Cache(received->base, received->body);
  std::erase_if(pins_, [now](const auto& pin) { return pin.second.expiry <= now; });
  const size_t extra = pins_.empty() ? 0 : kPinnedBytesPerEntity * store_->entities();
  if (history_.Fit(history_limit_ + extra, OldestPin(), *store_)) ++history_overflows_;
}

uint64_t Source::OldestPin() const {
  uint64_t oldest = UINT64_MAX;
  for (const auto& [asker, pin] : pins_) oldest = std::min(oldest, pin.commit);
  return oldest;
}

void Source::Hold(uint64_t asker, uint64_t commit, Time now) {
  if (commit < history_.oldest_base()) return;
  if (pins_.size() < kMaxPins || pins_.contains(asker)) pins_[asker] = {commit, now + kPinLife};
}

void Source::TrimTo(uint64_t base) { history_.TrimTo(std::min(base, OldestPin())); }

void Source::Cache(uint64_t base, const wire::Body& frame) {
  if (cache_.size() == kMaxCachedFrames) cache_.pop_back();
  cache_.push_back({base,
                    {frame.size() <= kMaxKeptFrameBytes ? frame.owner : nullptr, frame.bytes},
                    frame.owner});
}

std::optional<wire::Body> Source::EncodeDelta(uint64_t base, size_t max_bytes, bool range_digests) {
  if (base < history_.oldest_base()) return std::nullopt;
  state::ChangeSet merged;
  if (base != exact_base_) merged = Merge(history_.After(base), *store_);
  return wire::EncodeFrame(*store_, {.base = base,
                                     .changes = base == exact_base_ ? &history_.last() : &merged,
                                     .range_digests = range_digests,
                                     .max_bytes = max_bytes});
}

std::optional<wire::Body> Source::Delta(uint64_t base, size_t max_bytes) {
  for (const Cached& cached : cache_) {
    if (cached.base != base || cached.frame.bytes.size() > max_bytes) continue;
    if (auto owner = cached.owner.lock()) return wire::Body{std::move(owner), cached.frame.bytes};
  }
  std::optional<wire::Body> frame = EncodeDelta(base, max_bytes, false);
  if (frame) Cache(base, *frame);
  return frame;
}

wire::Body Source::Push(uint64_t base) {
  if (auto frame = Delta(base, kMaxDeltaBytes)) return *std::move(frame);
  return *wire::EncodeFrame(*store_, {.kind = FrameKind::kMark});
}

std::optional<Source::Reply> Source::AnswerRanges(const Request& request, uint64_t asker,
                                                  Time now) {
  const bool first = request.kind == RequestKind::kBaseline;
  const std::vector<state::SlotRange> wanted = first ? wire::AllSlots(*store_) : request.ranges;
  for (const state::SlotRange& range : wanted) {
    if (range.collection >= store_->collections() || range.first >= range.end ||
        range.end > state::kMaxSlots) {
      return std::nullopt;
    }
  }
  state::ChangeSet changes;
  const std::vector<state::SlotRange> covered =
      wire::ChooseRanges(*store_, wanted, kReplyBytes, changes);
  auto frame =
      wire::EncodeFrame(*store_, {.kind = first ? FrameKind::kBaseline : FrameKind::kRanges,
                                  .changes = &changes,
                                  .ranges = covered});
  if (!frame) return std::nullopt;
  if (first && covered == wanted) return Reply{*std::move(frame), head().commit};
  Hold(asker, first ? head().commit : request.base, now);
  return Reply{*std::move(frame)};
}

std::optional<Source::Reply> Source::Answer(const Request& request, uint64_t asker, Time now) {
  if (!ready() || request.epoch != head().epoch) return std::nullopt;
  if (request.base > head().commit)
    return Reply{*wire::EncodeFrame(*store_, {.kind = FrameKind::kMark})};
  std::optional<wire::Body> delta;
  switch (request.kind) {
    case RequestKind::kBaseline:
    case RequestKind::kRanges:
      return AnswerRanges(request, asker, now);
    case RequestKind::kDelta:
      delta = Delta(request.base, kMaxDeltaBytes);
      break;
    case RequestKind::kClose:
      delta = Delta(request.base, wire::kMaxFrameBytes);
      break;
    case RequestKind::kCompare:
      delta = EncodeDelta(request.base, kMaxDeltaBytes, true);
      break;
    case RequestKind::kDigests:
      break;
  }
  if (delta && request.kind != RequestKind::kCompare) {
    pins_.erase(asker);
  } else {
    Hold(asker, head().commit, now);
  }
  if (delta) return Reply{*std::move(delta), request.base};
  return Reply{*wire::EncodeFrame(*store_, {.kind = FrameKind::kDigests, .range_digests = true})};
}

}  // namespace mirrorbus::sync
