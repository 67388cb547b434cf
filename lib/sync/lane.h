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

class LaneSet;

// A *step* is some work for the executor, and a function that then runs on the shared thread. A
// lane has one step at a time. While it is busy, those who share the step's data leave that alone:
// replicas take no frame, and feeds make none.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  // Each is called at a turn of a lane that is not busy, in this order.
  struct Hooks {
    std::function<void()> on_free;  // The state may be read. What that causes is sent first.
    std::function<void()> on_open;  // The state may be changed, or another step started.
  };

  Lane(LaneSet& set, Hooks hooks);

  // Whether so much work needs a step. With no executor, none does.
  bool Heavy(size_t work) const { return work >= heavy_work_; }
  bool busy() const { return task_ != nullptr; }
  // Between two steps readers go first, so that a stream of heavy commits cannot shut them out.
  bool open() const { return !busy() && !readers_first_; }

  // The lane is not busy. `owner` names the step for the calls below.
  void Start(const void* owner, std::function<void()> work, std::function<void()> then);
  bool BusyFor(const void* owner) const { return busy() && owner_ == owner; }
  // These three hold up the shared thread until the work is done, so they are for rare events.
  void Wait();
  void Finish();  // Also runs `then`.
  void Cancel();  // `then` never runs.

  // Has the hooks called soon, though there is no step.
  void AskForTurn();
  // Frees something that nobody else holds, on the executor if that is heavy.
  void Discard(std::shared_ptr<void> garbage, size_t work) const;
  // Cancels the step, and ends the calls of the hooks. Only Discard may follow.
  void Close();

 private:
  friend class LaneSet;

  LaneSet* set_;  // Null once it is closed.
  Executor* const executor_;
  const size_t heavy_work_;
  const Hooks hooks_;
  std::shared_ptr<Task> task_;
  std::function<void()> then_;
  const void* owner_ = nullptr;
  bool listed_ = false;
  bool readers_first_ = false;
};

// The lanes of one thread. It outlives the use of each, and the executor outlives them all.
class LaneSet {
 public:
  struct Counters {
    uint64_t steps = 0;
    uint64_t waits = 0;  // Times that the shared thread stood still for a step.
  };

  LaneSet(Executor* executor, size_t heavy_work)
      : executor_(executor), heavy_work_(executor != nullptr ? heavy_work : SIZE_MAX) {}

  std::shared_ptr<Lane> Make(Lane::Hooks hooks) {
    return std::make_shared<Lane>(*this, std::move(hooks));
  }
  bool Heavy(size_t work) const { return work >= heavy_work_; }
  // Some lane has a step, or has asked for a turn.
  bool active() const { return !listed_.empty(); }
  // RunTurns has something to do.
  bool due() const;
  // `send` is called after each kind of hook.
  void RunTurns(const std::function<void()>& send);
  const Counters& counters() const { return counters_; }

 private:
  friend class Lane;
  static bool IsDue(const std::shared_ptr<Lane>& lane);

  Executor* const executor_;
  const size_t heavy_work_;
  std::vector<std::shared_ptr<Lane>> listed_;
  Counters counters_;
};

}  // namespace mirrorbus::sync
