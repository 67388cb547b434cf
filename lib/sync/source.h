// The sending end of a topic: a store, its history, and the frames that can be made from them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "lib/state/history.h"
#include "lib/sync/timing.h"
#include "lib/wire/frame.h"

namespace mirrorbus::sync {

// As fb::RequestKind.
enum class RequestKind : uint8_t { kDelta, kCompare, kDigests, kBaseline, kRanges, kClose };

struct Request {
  uint32_t id = 0;
  RequestKind kind = RequestKind::kDelta;
  uint64_t epoch = 0;
  uint64_t base = 0;
  std::vector<state::SlotRange> ranges;
};

inline constexpr size_t kMaxRangesPerRequest = 256;
// The entities in one reply fit in one piece, unless a single entity is larger.
inline constexpr size_t kReplyBytes = wire::kPieceBytes - wire::kPieceBytes / 8;

// It keeps nothing for each receiver but, while a stream lives, the commit at which that began.
class Source {
 public:
  // A larger delta is not pushed: receivers fetch what differs, at their own pace.
  static constexpr size_t kMaxDeltaBytes = size_t{64} << 20;

  struct Reply {
    wire::Body frame;
    // Set if the reply brings its receiver to the present, from this commit.
    std::optional<uint64_t> base;
  };

  explicit Source(size_t history_bytes) : history_limit_(history_bytes) {}

  // Serves `store` from its present commit on, or nothing.
  void Reset(const state::Store* store);
  // The store has a new commit. `changes` is taken. A broker passes the frame that it applied.
  void Advance(state::ChangeSet& changes, const wire::Frame* received, Time now);
  // No receiver needs a delta from before this commit.
  void TrimTo(uint64_t base);

  bool ready() const { return store_ != nullptr && store_->head.commit != 0; }
  const state::Head& head() const { return store_->head; }
  const state::History& history() const { return history_; }
  uint64_t history_overflows() const { return history_overflows_; }

  // A delta from `base` to the present or, if there can be none, a mark.
  wire::Body Push(uint64_t base);
  // Nothing for a request that is malformed or about another epoch. `asker` tells streams apart.
  std::optional<Reply> Answer(const Request& request, uint64_t asker, Time now);

 private:
  struct Cached {
    uint64_t base = 0;
    wire::Body frame;                 // Owns the bytes only if they are few.
    std::weak_ptr<const void> owner;  // Larger ones last while someone is sending them.
  };
  struct Pin {
    uint64_t commit = 0;
    Time expiry;
  };
  std::optional<wire::Body> Delta(uint64_t base, size_t max_bytes);
  std::optional<wire::Body> EncodeDelta(uint64_t base, size_t max_bytes, bool range_digests);
  void Cache(uint64_t base, const wire::Body& frame);
  std::optional<Reply> AnswerRanges(const Request& request, uint64_t asker, Time now);
  void Hold(uint64_t asker, uint64_t commit, Time now);
  uint64_t OldestPin() const;

  const state::Store* store_ = nullptr;
  state::History history_;
  size_t history_limit_;
  uint64_t history_overflows_ = 0;
  // Our own last commit names only what exists, so it needs no merge.
  std::optional<uint64_t> exact_base_;
  std::vector<Cached> cache_;
  std::map<uint64_t, Pin> pins_;
};

}  // namespace mirrorbus::sync
