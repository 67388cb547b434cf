// The receiving end of a topic, in a subscriber or a broker: applies frames, verifies, recovers.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "lib/sync/offloader.h"
#include "lib/sync/receive/apply_step.h"
#include "lib/sync/receive/frame_assembler.h"
#include "lib/sync/receive/loss_counter.h"
#include "lib/sync/receive/replica_state.h"
#include "lib/sync/receive/request_tracker.h"
#include "lib/wire/frame.h"
#include "mirrorbus/mirror_status.h"

namespace mirrorbus::sync {

// The calls that deliver messages only take note of them. The store changes, and the listener is
// called, in Step and Scrub alone, or at the end of a heavy step that Step gave to an offloader.
class Replica {
 public:
  // Frames that wait for Step, and live frames that wait for a reply. Past either limit the oldest
  // is dropped, and counted.
  static constexpr size_t kMaxQueuedFrames = 1024;
  static constexpr size_t kMaxQueuedBytes = size_t{16} << 20;

  class Listener {
   public:
    virtual ~Listener() = default;
    // An error refuses the types of a baseline, and with them its epoch.
    virtual absl::Status Accept(const state::Store& /*store*/) { return absl::OkStatus(); }
    // A frame was not applied: it is malformed or, with `passed`, over that limit.
    virtual void OnRefused(const absl::Status& /*cause*/, std::optional<wire::Limit> /*passed*/) {}
    // The position to ack, if any, now that the store is verified at `held`.
    virtual std::optional<Position> ToAck(const Position& held) const { return held; }
    // Whether frames of a view are allowed. Such a frame can unload entities without naming them.
    virtual bool TakesViews() const { return true; }
    // Whether a frame may leave some of a view's tiers trailing.
    virtual bool TakesTiers() const { return true; }
    // Whether OnChanged needs the store's journals.
    virtual bool WantsOldValues() const { return false; }
    // Called before each change in place. It may turn on the journals of single tables.
    virtual void BeforeChange() {}
    // Whether OnAdvanced's `changes` may be sorted into cells' sections.
    virtual bool MakesSections() const { return true; }
    // A delta took the store from one verified commit to another. The listener may take `changes`.
    virtual void OnAdvanced(const wire::Frame& /*frame*/, state::ChangeSet& /*changes*/,
                            Time /*now*/) {}
    // The store changed in some other way, or was found damaged.
    virtual void OnDisturbed() {}
    // Called at the end of each change that was made to the store in place.
    virtual void OnChanged(std::optional<RepairMethod> /*repair*/) {}
    // A verified baseline has taken the place of `old`, which is null the first time.
    virtual void OnReplaced(const state::Store* old) = 0;
    // Called at the end of each Step, unless a frame is still being applied by the offloader.
    virtual void OnStepped() {}
  };

  struct Output {
    std::vector<Request> requests;
    std::optional<Position> ack;
  };

  Replica(Listener& listener, bool hold_on_gap, uint32_t seed)
      : listener_(listener), hold_on_gap_(hold_on_gap), requests_(seed) {}
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica();

  // In a broker: heavy frames are applied in steps of this offloader, and no frame is taken while
  // it is busy. The listener then wants no old values.
  void SetOffloader(std::shared_ptr<Offloader> offloader) { offloader_ = std::move(offloader); }
  // Whether frames that have arrived need another Step.
  bool backlogged() const { return !inbox_.empty() || offloaded_ || offload_just_ended_; }
  // Drops queued replies. Call it when the source has gone: only its live frames are still of use.
  void DropReplies();

  // The source has this epoch to offer (0 for none), and has sent live frames up to `last_frame`.
  void Follow(uint64_t epoch, uint64_t last_frame, Time now);
  void GoOffline();
  void SetLimits(const wire::ReceiverLimits& limits) { limits_ = limits; }
  // Drops what is queued from the last subscription, and returns the position for a new one.
  Position Reopen(bool asks_for_view);
  // Call it before Follow if the new subscription does not continue the last. A view's steps are
  // numbered within one subscription, so an unfinished transfer of a view is given up.
  void DropSteps();
  // Live frames will come by another path, with other numbers, so the replica joins again.
  void SwitchPath(Time now);
  // Call it before SwitchPath if the frames so far were broadcast, so that missed ones are counted.
  void LeaveBroadcast();
  void OnPiece(const Piece& piece, size_t header_bytes, Time now);
  void OnBeat(const Position& position, uint64_t last_frame, bool wants_ack,
              const state::Freshness& freshness = {});
  // The source says that an ack had the wrong digest.
  void OnRecheck() { recheck_ = true; }
  // The listener has something new to ack.
  void AckAgain() { ack_due_ = true; }
  void RequestBaseline() { baseline_requested_ = true; }

  Output Step(Time now, Duration round_trip = {});
  Time Deadline() const;
  // Rehashes about `budget` bytes of entities. Returns the bytes that it read.
  size_t Scrub(size_t budget, Time now);

  // Whether the store's owner should repack it. With an offloader, the replica does that itself.
  bool NeedsRepack() const { return !offloader_ && live_.store && live_.store->NeedsRepack(); }

  MirrorState state() const;
  const absl::Status& status() const { return status_; }
  const MirrorStats& stats() const { return stats_; }
  // Null before the first baseline.
  state::Store* store() const { return live_.store.get(); }
  // Whether the store holds exactly its head's commit, though that may not be the newest.
  bool intact() const { return live_.verified; }
  // The contents of the frame that was applied. Valid during Listener::OnAdvanced.
  const wire::Contents& contents() const { return contents_; }
  uint64_t followed() const { return online() ? followed_ : 0; }
  // Whether part of a state has arrived lately, which dropping the replica would waste.
  bool Transferring(Time now) const;

 private:
  // A store, and how far frames have taken it.
  struct TrackedStore {
    std::unique_ptr<state::Store> store;
    uint64_t gapless_to = 0;  // Frames up to this commit have come without a gap.
    uint64_t newest = 0;      // The highest commit of any frame that was applied.
    bool verified = false;    // The store is at `newest`, and has that commit's digest.
    uint64_t epoch() const { return store ? store->head.epoch : 0; }
    // No frame is missing, so only damage can explain a wrong digest.
    bool complete() const { return gapless_to == newest; }
    // A frame in which tiers trail does not verify those, so it can only follow a verified state.
    bool TooEarlyFor(const wire::Frame& frame) const {
      return frame.trailing_from != 0 && (!verified || frame.base > gapless_to);
    }
  };
  struct PendingBeat {
    Position position;
    bool wants_ack = false;
    state::Freshness freshness;
  };

  // A heavy frame that the offloader applies. Afterwards it goes through the usual handler again,
  // which takes the results from `step` and does not repeat the work.
  struct OffloadedFrame {
    ApplyStep step;
    state::Store* store = nullptr;   // The store that lent its tables to `step`.
    std::optional<Request> request;  // The request that the frame answers.
    bool interrupted = false;        // The source changed or went during the step.
  };

  bool online() const { return state_.source != SourceState::kOffline; }
  void Transition(ReplicaEvent event) { state_ = NextState(state_, event); }
  void CheckInvariants() const;
  void TakeFrames(Time now);
  size_t WorkOf(const wire::Frame& frame, const Request* request) const;
  bool Heavy(size_t work) const { return offloader_ && offloader_->Heavy(work); }
  bool Offload(const wire::Frame& frame, const Request* request, Time now);
  void OnOffloadDone(Time now);
  void KeepInterrupted(Time now);
  void InterruptOffload();
  void Discard(TrackedStore copy) const;
  void Refuse(absl::Status cause, std::optional<wire::Limit> passed = {});
  bool Check(const wire::Frame& frame, const TrackedStore& copy);
  void Apply(const wire::Frame& frame, TrackedStore& copy, Time now);
  void QueueUntilReply(const wire::Frame& frame);
  void ApplyWaiting(Time now);
  void BeginChange();
  void EndChange(std::optional<RepairMethod> repair);

  void OnLiveFrame(const wire::Frame& frame, Time now);
  void OnHeartbeat(const PendingBeat& beat, Time now);
  void OnReply(const wire::Frame& frame, const Request& request, bool more, Time now);
  void OnBaseline(const wire::Frame& frame, bool more, Time now);
  void OnRanges(const wire::Frame& frame, bool more, Time now);
  void OnDigests(const wire::Frame& frame, Time now);
  bool CanTake(const wire::Frame& delta) const;
  std::vector<state::SlotRange> DifferingRanges(const wire::Frame& frame, state::Store& store);
  void OnDelta(const wire::Frame& frame, const Request& request, Time now);
  void FinishBaseline(Time now);

  void CatchUp(Time now);
  void OnDivergence(Time now);
  void StartBaseline(Time at);
  void EndRecovery();

  Listener& listener_;
  const bool hold_on_gap_;
  wire::ReceiverLimits limits_;
  std::shared_ptr<Offloader> offloader_;
  std::unique_ptr<OffloadedFrame> offloaded_;
  bool offload_just_ended_ = false;      // The next Step reports it, and takes no frames.
  std::optional<Time> offloader_retry_;  // When to try again, while the offloader is busy.
  ReplicaState state_;
  uint64_t followed_ = 0;  // The epoch that the source last offered.
  uint64_t refused_epoch_ = 0;
  absl::Status status_;
  MirrorStats stats_;

  FrameAssembler assembler_;
  Time last_piece_;
  LossCounter losses_{stats_.frames_lost};
  bool has_view_ = false;    // The replica holds a view, or has asked for one.
  std::deque<Piece> inbox_;  // Whole frames that wait for Step.
  size_t inbox_bytes_ = 0;
  // Work that the next Step has been asked to do.
  std::optional<PendingBeat> heartbeat_;
  bool recheck_ = false;
  bool baseline_requested_ = false;
  bool ack_due_ = false;

  TrackedStore live_;
  TrackedStore staged_;  // A baseline that is arriving. Once verified, it replaces `live_`.
  wire::Contents contents_;
  RequestTracker requests_;
  std::vector<wire::Frame> fetched_ranges_;  // Applied to `live_` with the closing delta.
  std::deque<wire::Frame> waiting_;          // Live frames that wait for a reply, by commit.
  size_t waiting_bytes_ = 0;
};

}  // namespace mirrorbus::sync
