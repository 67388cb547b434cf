// Runs one topic's heavy steps away from the thread that all topics share.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "lib/sync/executor.h"

namespace mirrorbus::sync {

// Work is counted in changes of one entity, as wire::WorkOf does. This much takes a few
// milliseconds.
inline constexpr size_t kHeavyWork = 32768;

class OffloaderSet;

// A *step* is some work for the executor, and a function that then runs on the shared thread. An
// offloader has one step at a time. While it is busy, those who share the step's data leave that
// alone: replicas take no frame, and senders make none.
class Offloader : public std::enable_shared_from_this<Offloader> {
 public:
  // Each is called at a turn of an offloader that is not busy, in this order.
  struct Hooks {
    std::function<void()> on_readable;  // The state may be read. What that causes is sent first.
    std::function<void()> on_writable;  // The state may be changed, or another step started.
  };

  Offloader(OffloaderSet& set, Hooks hooks);

  // Whether so much work needs a step. With no executor, none does.
  bool Heavy(size_t work) const { return work >= heavy_work_; }
  bool busy() const { return task_ != nullptr; }
  // Between two steps readers go first, so that a stream of heavy commits cannot shut them out.
  bool writable() const { return !busy() && !readers_first_; }

  // Starts a step; the offloader must not be busy. `owner` identifies the step for BusyFor.
  void Start(const void* owner, std::function<void()> work, std::function<void()> then);
  bool BusyFor(const void* owner) const { return busy() && owner_ == owner; }
  // These three hold up the shared thread until the work is done, so they are for rare events.
  void Wait();
  void Finish();  // Also runs `then`.
  void Cancel();  // `then` never runs.

  // Schedules a call of the hooks, even if there is no step.
  void AskForTurn();
  // Frees something that nobody else holds, on the executor if that is heavy.
  void Discard(std::shared_ptr<void> garbage, size_t work) const;
  // Cancels the step, and ends the calls of the hooks. Only Discard may follow.
  void Close();

  // Frame sources set these, and the hooks clear them. A turn at which they are clear need not look
  // at each of the topic's sources.
  bool senders_wait = false;
  bool frames_deferred = false;

 private:
  friend class OffloaderSet;

  OffloaderSet* set_;  // Null once it is closed.
  Executor* const executor_;
  const size_t heavy_work_;
  const Hooks hooks_;
  std::shared_ptr<Task> task_;
  std::function<void()> then_;
  const void* owner_ = nullptr;
  bool listed_ = false;
  bool readers_first_ = false;
};

// The offloaders of one thread. The set outlives their use, and the executor outlives them.
class OffloaderSet {
 public:
  struct StepCounts {
    uint64_t steps = 0;
    uint64_t waits = 0;  // Times that the shared thread stood still for a step.
  };

  OffloaderSet(Executor* executor, size_t heavy_work)
      : executor_(executor), heavy_work_(executor != nullptr ? heavy_work : SIZE_MAX) {}

  std::shared_ptr<Offloader> Make(Offloader::Hooks hooks) {
    return std::make_shared<Offloader>(*this, std::move(hooks));
  }
  bool Heavy(size_t work) const { return work >= heavy_work_; }
  // Whether any offloader has a step, or has asked for a turn.
  bool active() const { return !listed_.empty(); }
  // Whether RunTurns has something to do.
  bool due() const;
  // `send` is called after each kind of hook.
  void RunTurns(const std::function<void()>& send);
  const StepCounts& counters() const { return counters_; }

 private:
  friend class Offloader;
  static bool IsDue(const std::shared_ptr<Offloader>& offloader);

  Executor* const executor_;
  const size_t heavy_work_;
  std::vector<std::shared_ptr<Offloader>> listed_;
  StepCounts counters_;
};

}  // namespace mirrorbus::sync
