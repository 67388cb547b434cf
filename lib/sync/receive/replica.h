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
    // Whether to take a state of these types.
    virtual absl::Status Accept(const state::Store& /*store*/) { return absl::OkStatus(); }
    // A frame was not applied: it is malformed or, with `passed`, over that limit.
    virtual void OnRefused(const absl::Status& /*cause*/, std::optional<wire::Limit> /*passed*/) {}
    // What to ack, once the store is verified at `held`.
    virtual std::optional<Position> ToAck(const Position& held) const { return held; }
    // Whether frames of a view make sense here. They unload entities without naming them.
    virtual bool TakesViews() const { return true; }
    // Whether OnChanged needs the store's journals.
    virtual bool WantsOldValues() const { return false; }
    // A delta took the store from one verified commit to another. Its stamps may be taken.
    virtual void OnAdvanced(const wire::Frame& /*frame*/, state::ChangeSet& /*changes*/,
                            Time /*now*/) {}
    // The store changed in some other way, or was found damaged.
    virtual void OnDisturbed() {}
    // Ends a step in which the store changed in place.
    virtual void OnChanged(std::optional<RepairMethod> /*repair*/) {}
    // A verified baseline has taken the place of `old`, which is null the first time.
    virtual void OnReplaced(const state::Store* old) = 0;
    // Ends every Step.
    virtual void OnStepped() {}
  };

  struct Output {
    std::vector<Request> requests;
    std::optional<Position> ack;
  };

  Replica(Listener& listener, bool hold_on_gap, uint32_t seed)
      : listener_(listener), hold_on_gap_(hold_on_gap), recovery_(seed) {}
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica();

  // In a broker: heavy frames are applied in steps of this offloader, and no frame is taken while
  // it is busy. The listener then wants no old values.
  void SetOffloader(std::shared_ptr<Offloader> offloader) { offloader_ = std::move(offloader); }
  // It needs another Step for frames that have arrived.
  bool backlogged() const { return !inbox_.empty() || aside_ || step_unended_; }
  // For a source that has gone: only its live frames are still of use.
  void DropReplies();

  // The source has this epoch to offer (0 for none), and has sent live frames up to `last_frame`.
  void Follow(uint64_t epoch, uint64_t last_frame, Time now);
  void GoOffline();
  void SetLimits(const wire::Limits& limits) { limits_ = limits; }
  // For a new subscription: says where the mirror is.
  Position Reopen(bool asks_for_view);
  // Before Follow, if that subscription does not continue the last. The steps of a view belong to
  // one subscription, so no stream of them goes on.
  void DropSteps();
  // Live frames will come another way, with other numbers: it asks the source where it stands.
  void SwitchPath(Time now);
  // Call it before SwitchPath if the frames so far were broadcast, and so numbered as their
  // commits. Those between the last that came and the source's answer then count as lost.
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
  // Rehashes about `budget` bytes of entities. Returns how many it read.
  size_t Scrub(size_t budget, Time now);

  MirrorState state() const;
  const absl::Status& status() const { return status_; }
  const MirrorStats& stats() const { return stats_; }
  // Null before the first baseline.
  state::Store* store() const { return live_.store.get(); }
  // The store holds exactly its head's commit, though that may not be the newest.
  bool intact() const { return live_.agrees; }
  // In OnAdvanced: what the frame names.
  const wire::Contents& contents() const { return contents_; }
  uint64_t followed() const { return online_ ? followed_ : 0; }
  // Part of a state has arrived lately, and would have to come again if the replica were dropped.
  bool Transferring(Time now) const;

 private:
  // A store, and how far frames have taken it.
  struct Copy {
    std::unique_ptr<state::Store> store;
    uint64_t chain = 0;   // Frames up to this commit have come without a gap.
    uint64_t newest = 0;  // Of all that were applied.
    bool agrees = false;
    uint64_t epoch() const { return store ? store->head.epoch : 0; }
    // Nothing but damage can explain a wrong digest.
    bool complete() const { return chain == newest; }
  };
  struct Heartbeat {
    Position position;
    bool wants_ack = false;
    state::Freshness freshness;
  };

  // A heavy step. Once it has run, its frame is handled again, and finds the work done.
  struct Aside {
    ApplyStep step;
    state::Store* store = nullptr;   // The lender.
    std::optional<Request> request;  // That the frame answers.
    bool interrupted = false;        // Since it began, the source has changed or gone.
    bool done = false;
  };

  void TakeFrames(Time now);
  size_t WorkOf(const wire::Frame& frame, const Request* request) const;
  bool Heavy(size_t work) const { return offloader_ && offloader_->Heavy(work); }
  bool SetAside(const wire::Frame& frame, const Request* request, Time now);
  void OnAsideDone(Time now);
  void KeepInterrupted(Time now);
  void Interrupt();
  void Discard(Copy copy) const;
  void CountFrames(uint64_t last_frame);
  void CountMissedBroadcast(const state::Head& answer);
  void Refuse(absl::Status cause, std::optional<wire::Limit> passed = {});
  bool Check(const wire::Frame& frame, const Copy& copy);
  void Apply(const wire::Frame& frame, Copy& copy, Time now);
  void Wait(const wire::Frame& frame);
  void ApplyWaiting(Time now);
  void BeginChange();
  void EndChange(std::optional<RepairMethod> repair);

  void OnLiveFrame(const wire::Frame& frame, Time now);
  void OnHeartbeat(const Heartbeat& beat, Time now);
  void OnReply(const wire::Frame& frame, const Request& request, bool more, Time now);
  void OnBaseline(const wire::Frame& frame, bool more, Time now);
  void OnRanges(const wire::Frame& frame, bool more, Time now);
  void OnDigests(const wire::Frame& frame, Time now);
  bool CanTake(const wire::Frame& delta) const;
  std::vector<state::SlotRange> DifferingRanges(const wire::Frame& frame, state::Store& store);
  void OnDelta(const wire::Frame& frame, const Request& request, Time now);
  void FinishBaseline(Time now);

  void CatchUp(Time now);
  void Diverge(Time now);
  void StartBaseline(Time at);
  void Settle();

  Listener& listener_;
  const bool hold_on_gap_;
  wire::Limits limits_;
  std::shared_ptr<Offloader> offloader_;
  std::unique_ptr<Aside> aside_;
  bool step_unended_ = false;            // The listener has yet to hear the end of a heavy step.
  std::optional<Time> offloader_retry_;  // While the offloader holds it up: when to look again.
  bool online_ = false;
  uint64_t followed_ = 0;
  uint64_t refused_epoch_ = 0;
  absl::Status status_;
  MirrorStats stats_;

  FrameAssembler assembler_;
  Time last_piece_;
  std::optional<uint64_t> last_frame_ = 0;
  std::optional<Position> last_broadcast_;  // From LeaveBroadcast until the answer.
  bool switching_ = false;   // Live frames may still come the former way, so none is counted.
  bool has_view_ = false;    // Or it has asked for one.
  std::deque<Piece> inbox_;  // Whole frames.
  size_t inbox_bytes_ = 0;
  std::optional<Heartbeat> heartbeat_;
  bool recheck_ = false;
  bool baseline_requested_ = false;
  bool ack_due_ = false;

  Copy live_;
  Copy staged_;  // A baseline on its way.
  wire::Contents contents_;
  RequestTracker recovery_;
  bool reconnected_ = false;    // The source pushes nothing until it has answered a request.
  bool source_behind_ = false;  // It has only commits older than ours.
  bool repairing_ = false;      // Something was missed or damaged, as opposed to a mere reconnect.
  std::vector<wire::Frame> ranges_;  // Fetched for `live_`; applied with the closing delta.
  std::deque<wire::Frame> waiting_;  // By commit.
  size_t waiting_bytes_ = 0;
};

}  // namespace mirrorbus::sync
