// Where a sender's frames come from: a whole topic, or one subscriber's view of it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/sync/offloader.h"
#include "lib/sync/request.h"
#include "lib/sync/timing.h"
#include "lib/wire/frame.h"

namespace mirrorbus::sync {

// The entities in one frame of a stream fit in the largest piece, unless a single one is larger.
inline constexpr size_t kReplyBytes = wire::kPieceBytes - wire::kPieceBytes / 8;
// A larger delta is not pushed: receivers fetch what differs, at their own pace.
inline constexpr size_t kMaxDeltaBytes = size_t{64} << 20;

inline size_t MaxDeltaBytes(RequestKind kind) {
  return kind == RequestKind::kClose ? wire::kMaxFrameBytes : kMaxDeltaBytes;
}

class FrameSource {
 public:
  struct Reply {
    wire::Body frame;
    // Set if the reply brings its receiver to the present, from this commit.
    std::optional<uint64_t> base;
    // For a frame of a stream: its ranges, and the request that the next frame would answer.
    std::vector<state::SlotRange> covered;
    std::optional<Request> rest;
    uint64_t hash = 0;  // Of the frame, if it is known already.
  };

  virtual ~FrameSource() = default;
  virtual bool ready() const = 0;
  virtual const state::Head& head() const = 0;
  // Nothing if the history no longer has that commit.
  virtual std::optional<uint64_t> DigestAt(uint64_t commit) const = 0;
  // Called at heartbeats. True if the head has advanced.
  virtual bool Refresh() { return false; }
  // The head has yet to follow a commit of the store, so no frame can be made. Whoever ends that
  // wakes the sender.
  bool lags() const { return lags_; }
  // How many cells each frame has to visit.
  virtual size_t cells() const { return 0; }

  // A delta from `base` to the present or, if there can be none, a mark.
  wire::Body Push(uint64_t base);
  // Nothing for a request that is malformed or about another epoch. `sender_id` names the pin.
  std::optional<Reply> Answer(const Request& request, uint64_t sender_id, Time now);

  // ---- For a view with tiers, whose head may be a step at which some of them trail.
  bool tiered() const { return tiered_; }
  // When it next has something to push after `base`, or kNever.
  virtual Time NextTieredPush(uint64_t /*base*/) const { return kNever; }
  // Makes the head the step to push now. Only the link has kept that back since `allowed_at`.
  virtual void ChooseTiers(uint64_t /*base*/, Time /*allowed_at*/, Time /*now*/) {}
  // Makes the head a step at which no tier trails, for a reply.
  virtual void ChooseAllTiers() {}
  virtual void OnTiersPushed(size_t /*frame_bytes*/, Time /*now*/) {}

  // ---- For a source with one sender, whose heavy frames are made in a step of `offloader`.
  void SetOffloader(Offloader* offloader) { offloader_ = offloader; }
  bool busy() const { return offloader_ != nullptr && offloader_->busy(); }
  // True if no frame can be made for now. The source then remembers to have its sender woken.
  bool WaitsForOffloader() {
    if (!busy() && !has_deferred_frame()) return false;
    sender_waits_ = offloader_->senders_wait = true;
    return true;
  }
  // Whether the sender is to be woken, now that the offloader is free.
  bool TakeWaitingSender() { return std::exchange(sender_waits_, false); }
  // False if the frame is heavy, and not made yet. It is then deferred to MakeDeferredFrames.
  bool PreparePush(uint64_t base, Time now) {
    return offloader_ == nullptr || Prepare(base, RequestKind::kDelta, std::nullopt, 0, now);
  }
  bool PrepareAnswer(const Request& request, uint64_t sender_id, Time now);
  // After either Prepare call has returned true: the frame, if it had been deferred.
  std::optional<Reply> TakePrepared();
  bool has_deferred_frame() const { return deferred_ && !deferred_->made_at; }
  // Makes the deferred frames, in one step of their offloader, which is not busy. The
  // sources and their state stay as they are until it ends.
  static void MakeDeferredFrames(std::vector<FrameSource*> sources, const void* owner);

  // ---- What Push and Answer are built from.
  virtual const state::Store& store() const = 0;
  // The spec for a frame that shows what this source shows. `lasting` says that a receiver may come
  // to hold the frame's state, or to ask for a delta from it.
  virtual wire::FrameSpec Spec(wire::FrameKind kind, bool lasting) = 0;
  // For a kDelta, kCompare or kClose. Nothing if history does not reach `base`, or it is too large.
  virtual std::optional<wire::Body> Delta(uint64_t base, RequestKind kind) = 0;
  // Keeps the history after `commit` for one sender. With no commit it removes that sender's pin.
  virtual void PinHistory(uint64_t sender_id, std::optional<uint64_t> commit, Time now) = 0;
  // The work of making a Delta, or digests in its place.
  virtual size_t WorkOf(uint64_t /*base*/, RequestKind /*kind*/) const { return 0; }

 protected:
  void SetLags(bool lags) { lags_ = lags; }
  void SetTiered(bool tiered) { tiered_ = tiered; }

 private:
  struct DeferredFrame {
    uint64_t base = 0;
    RequestKind kind = RequestKind::kDelta;
    std::optional<Request> request;  // Nothing for a push.
    uint64_t sender_id = 0;
    Time time;
    std::optional<Reply> reply;
    std::optional<Position> made_at;  // Set once the step has ended.
  };
  bool Prepare(uint64_t base, RequestKind kind, std::optional<Request> request, uint64_t sender_id,
               Time now);
  wire::Body Mark();
  std::optional<Reply> AnswerRanges(const Request& request, uint64_t sender_id, Time now);

  Offloader* offloader_ = nullptr;
  std::unique_ptr<DeferredFrame> deferred_;
  bool sender_waits_ = false;
  bool lags_ = false;
  bool tiered_ = false;
};

}  // namespace mirrorbus::sync
