#include "lib/sync/send/topic_source.h"

#include <algorithm>

namespace mirrorbus::sync {
namespace {

constexpr size_t kMaxCachedFrames = 8;
constexpr size_t kMaxKeptFrameBytes = size_t{1} << 20;
// A stream beyond this many, or one that has not moved for kTransferLife, closes by range digests.
constexpr size_t kMaxPins = 1024;
// What a merged record and the last one take beside their entities' stamps.
constexpr size_t kPinnedRecordBytes = 4096;

size_t MostBytesPerStamp(const state::Store& store) {
  size_t most_numbers = 0;
  for (const schema::TypePtr& type : store.origin().types) {
    size_t numbers = 0;
    for (const schema::Field& column : type->columns) numbers += column.number_sizes.size();
    most_numbers = std::max(most_numbers, numbers);
  }
  return sizeof(state::Id) + most_numbers;
}

}  // namespace

void TopicSource::Reset(const state::Store* store) {
  store_ = store;
  stamp_bytes_ = store != nullptr ? MostBytesPerStamp(*store) : 0;
  history_.Reset(store != nullptr ? store->head : state::Head());
  exact_base_.reset();
  cache_.clear();
  latest_ = {};
  pins_.clear();
}

void TopicSource::Advance(state::ChangeSet& changes, const wire::Frame* received, Time now) {
  history_.Append(changes, head(), received != nullptr ? received->work : 0);
  cache_.clear();
  exact_base_ = received == nullptr ? std::optional(head().commit - 1) : std::nullopt;
  if (received != nullptr) Cache(received->base, received->body);
  latest_ = received != nullptr && received->work != 0 ? received->body : wire::Body();
  std::erase_if(pins_, [now](const auto& pin) { return pin.second.expiry <= now; });
  if (history_.Fit(HistoryLimit(), OldestPin(), *store_)) ++history_overflows_;
}

// While a stream lives, history has room for every entity's stamp as well, twice over.
size_t TopicSource::HistoryLimit() const {
  if (pins_.empty()) return history_limit_;
  return history_limit_ + kPinnedRecordBytes + 2 * stamp_bytes_ * store_->entities();
}

bool TopicSource::MustMerge(const state::ChangeSet& changes) const {
  constexpr size_t kRecordBytes = 1024;  // More than a record takes beside its stamps.
  return !pins_.empty() && history_.records() > 1 &&
         history_.bytes() + changes.MemoryBytes() + kRecordBytes > HistoryLimit();
}

state::ChangeSet TopicSource::MergedHistory() const {
  state::ChangeSet merged = Merge(history_.After(history_.oldest_base()), *store_);
  merged.ids.shrink_to_fit();
  return merged;
}

void TopicSource::ReplaceWithMerged(state::ChangeSet merged) {
  history_.ReplaceWithMerged(std::move(merged));
  // Without real room to spare, every commit would merge again.
  if (history_.bytes() <= HistoryLimit() - HistoryLimit() / 4) return;
  history_.TrimTo(UINT64_MAX);
  ++history_overflows_;
}

size_t TopicSource::WorkOf(uint64_t base, RequestKind kind) const {
  const bool digests = kind == RequestKind::kCompare || kind == RequestKind::kDigests ||
                       base < history_.oldest_base();
  return history_.WorkAfter(base) + (digests ? store_->entities() : 0);
}

uint64_t TopicSource::OldestPin() const {
  uint64_t oldest = UINT64_MAX;
  for (const auto& [sender_id, pin] : pins_) oldest = std::min(oldest, pin.commit);
  return oldest;
}

void TopicSource::PinHistory(uint64_t sender_id, std::optional<uint64_t> commit, Time now) {
  pins_.erase(sender_id);
  if (commit && *commit >= history_.oldest_base() && pins_.size() < kMaxPins)
    pins_[sender_id] = {*commit, now + kTransferLife};
}

void TopicSource::TrimTo(uint64_t base) {
  history_.TrimTo(std::min(base, OldestPin()));
  if (history_.records() == 0) ReleaseLatest();
}

void TopicSource::Cache(uint64_t base, const wire::Body& frame) {
  if (cache_.size() == kMaxCachedFrames) cache_.pop_back();
  cache_.push_back({base,
                    {frame.size() <= kMaxKeptFrameBytes ? frame.owner : nullptr, frame.bytes},
                    frame.owner});
}

std::optional<wire::Body> TopicSource::Delta(uint64_t base, RequestKind kind) {
  const size_t max_bytes = MaxDeltaBytes(kind);
  const bool range_digests = kind == RequestKind::kCompare;
  for (const CachedDelta& cached : cache_) {
    if (range_digests || cached.base != base || cached.frame.bytes.size() > max_bytes) continue;
    if (auto owner = cached.owner.lock()) return wire::Body{std::move(owner), cached.frame.bytes};
  }
  if (base < history_.oldest_base()) return std::nullopt;
  state::ChangeSet merged;
  if (base != exact_base_) merged = Merge(history_.After(base), *store_);
  std::optional<wire::Body> frame =
      wire::EncodeFrame(*store_, {.base = base,
                                  .changes = base == exact_base_ ? &history_.last() : &merged,
                                  .range_digests = range_digests,
                                  .max_bytes = max_bytes});
  if (frame && !range_digests) Cache(base, *frame);
  return frame;
}

}  // namespace mirrorbus::sync
