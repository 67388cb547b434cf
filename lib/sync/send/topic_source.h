// The sending end of a whole topic: a store and its history.
#pragma once

#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <vector>

#include "lib/state/stamps/history.h"
#include "lib/sync/send/frame_source.h"

namespace mirrorbus::sync {

// The only state kept for a receiver is a *pin*: the commit from which its stream needs history.
class TopicSource final : public FrameSource {
 public:
  explicit TopicSource(size_t history_bytes) : history_limit_(history_bytes) {}

  // Serves `store` from its present commit on, or nothing.
  void Reset(const state::Store* store);
  // The store has a new commit. `changes` is taken. A broker passes the frame that it applied.
  void Advance(state::ChangeSet& changes, const wire::Frame* received, Time now);
  // Drops the history before `base`, unless it is pinned.
  void TrimTo(uint64_t base);
  // Lets go of the frame that a broker passed, once its receivers have had time to begin on it.
  void ReleaseLatest() { latest_ = {}; }
  // Whether Advance would merge the history to make room for `changes`. A caller for whom that is
  // heavy first has MergedHistory, which changes nothing, run elsewhere, and passes it to
  // ReplaceWithMerged.
  bool MustMerge(const state::ChangeSet& changes) const;
  state::ChangeSet MergedHistory() const;
  void ReplaceWithMerged(state::ChangeSet merged);

  const state::History& history() const { return history_; }
  // Whether the history is nearly full, and this commit is in its older half.
  bool WillSoonDrop(uint64_t base) const {
    return history_.bytes() > history_limit_ - history_limit_ / 4 &&
           base <= std::midpoint(history_.oldest_base(), head().commit);
  }
  uint64_t history_overflows() const { return history_overflows_; }

  bool ready() const override { return store_ != nullptr && store_->head.commit != 0; }
  const state::Head& head() const override { return store_->head; }
  std::optional<uint64_t> DigestAt(uint64_t commit) const override {
    return history_.DigestAt(commit);
  }
  const state::Store& store() const override { return *store_; }
  wire::FrameSpec Spec(wire::FrameKind kind, bool /*lasting*/) override { return {.kind = kind}; }
  std::optional<wire::Body> Delta(uint64_t base, RequestKind kind) override;
  void PinHistory(uint64_t sender_id, std::optional<uint64_t> commit, Time now) override;
  size_t WorkOf(uint64_t base, RequestKind kind) const override;

 private:
  struct CachedDelta {
    uint64_t base = 0;
    wire::Body frame;                 // Owns the bytes only if they are few.
    std::weak_ptr<const void> owner;  // A large frame lasts only while it is being sent.
  };
  struct Pin {
    uint64_t commit = 0;
    Time expiry;
  };
  void Cache(uint64_t base, const wire::Body& frame);
  uint64_t OldestPin() const;
  size_t HistoryLimit() const;

  const state::Store* store_ = nullptr;
  state::History history_;
  size_t history_limit_;
  size_t stamp_bytes_ = 0;  // The most that one entity's stamp takes, with its bounds.
  uint64_t history_overflows_ = 0;
  // The base of a commit made in this process. Its stamps name only what exists, so need no merge.
  std::optional<uint64_t> exact_base_;
  std::vector<CachedDelta> cache_;
  wire::Body latest_;  // Keeps the newest large frame in the cache alive.
  std::map<uint64_t, Pin> pins_;
};

}  // namespace mirrorbus::sync
