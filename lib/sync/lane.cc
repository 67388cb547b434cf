#include "lib/sync/lane.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace mirrorbus::sync {

Lane::Lane(LaneSet& set, Hooks hooks)
    : set_(&set),
      executor_(set.executor_),
      heavy_work_(set.heavy_work_),
      hooks_(std::move(hooks)) {}

void Lane::Start(const void* owner, std::function<void()> work, std::function<void()> then) {
  if (busy()) std::abort();  // Two steps would share their data.
  owner_ = owner;
  then_ = std::move(then);
  task_ = std::make_shared<Task>(std::move(work));
  ++set_->counters_.steps;
  AskForTurn();
  executor_->Start(task_);
}

void Lane::Wait() {
  if (!busy() || task_->done()) return;
  ++set_->counters_.waits;
  executor_->Wait(*task_);
}

void Lane::Finish() {
  if (!busy()) return;
  Wait();
  task_.reset();
  std::exchange(then_, nullptr)();
}

void Lane::Cancel() {
  Wait();
  task_.reset();
  then_ = nullptr;
}

void Lane::AskForTurn() {
  if (set_ != nullptr && !std::exchange(listed_, true)) set_->listed_.push_back(shared_from_this());
}

void Lane::Discard(std::shared_ptr<void> garbage, size_t work) const {
  if (Heavy(work)) executor_->Start(std::make_shared<Task>([garbage = std::move(garbage)] {}));
}

void Lane::Close() {
  Cancel();
  set_ = nullptr;
}

bool LaneSet::IsDue(const std::shared_ptr<Lane>& lane) {
  return !lane->busy() || lane->task_->done();
}

bool LaneSet::due() const { return std::ranges::any_of(listed_, IsDue); }

void LaneSet::RunTurns(const std::function<void()>& send) {
  if (!due()) return;
  std::vector<std::shared_ptr<Lane>> lanes;
  for (std::shared_ptr<Lane>& lane : std::exchange(listed_, {})) {
    lane->listed_ = !IsDue(lane);
    lane->readers_first_ = !lane->listed_;
    (lane->listed_ ? listed_ : lanes).push_back(std::move(lane));
  }
  const auto call = [](const Lane& lane, const std::function<void()>& hook) {
    if (lane.set_ != nullptr && !lane.busy() && hook) hook();
  };
  for (const std::shared_ptr<Lane>& lane : lanes) {
    if (IsDue(lane)) lane->Finish();
    call(*lane, lane->hooks_.on_free);
  }
  send();
  for (const std::shared_ptr<Lane>& lane : lanes) {
    lane->readers_first_ = false;
    call(*lane, lane->hooks_.on_open);
  }
  send();
}

}  // namespace mirrorbus::sync
