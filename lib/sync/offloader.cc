#include "lib/sync/offloader.h"

#include <algorithm>
#include <utility>

#include "schemas/invariant.h"

namespace mirrorbus::sync {

Offloader::Offloader(OffloaderSet& set, Hooks hooks)
    : set_(&set),
      executor_(set.executor_),
      heavy_work_(set.heavy_work_),
      hooks_(std::move(hooks)) {}

void Offloader::Start(const void* owner, std::function<void()> work, std::function<void()> then) {
  MB_INVARIANT(!busy());  // Two steps would share their data.
  owner_ = owner;
  then_ = std::move(then);
  task_ = std::make_shared<Task>(std::move(work));
  ++set_->counters_.steps;
  AskForTurn();
  executor_->Start(task_);
}

void Offloader::Wait() {
  if (!busy() || task_->done()) return;
  ++set_->counters_.waits;
  executor_->Wait(*task_);
}

void Offloader::Finish() {
  if (!busy()) return;
  Wait();
  task_.reset();
  std::exchange(then_, nullptr)();
}

void Offloader::Cancel() {
  Wait();
  task_.reset();
  then_ = nullptr;
}

void Offloader::AskForTurn() {
  if (set_ != nullptr && !std::exchange(listed_, true)) set_->listed_.push_back(shared_from_this());
}

void Offloader::Discard(std::shared_ptr<void> garbage, size_t work) const {
  if (Heavy(work)) executor_->Start(std::make_shared<Task>([garbage = std::move(garbage)] {}));
}

void Offloader::Close() {
  Cancel();
  set_ = nullptr;
}

bool OffloaderSet::IsDue(const std::shared_ptr<Offloader>& offloader) {
  return !offloader->busy() || offloader->task_->done();
}

bool OffloaderSet::due() const { return std::ranges::any_of(listed_, IsDue); }

void OffloaderSet::RunTurns(const std::function<void()>& send) {
  if (!due()) return;
  std::vector<std::shared_ptr<Offloader>> offloaders;
  for (std::shared_ptr<Offloader>& offloader : std::exchange(listed_, {})) {
    offloader->listed_ = !IsDue(offloader);
    offloader->readers_first_ = !offloader->listed_;
    (offloader->listed_ ? listed_ : offloaders).push_back(std::move(offloader));
  }
  const auto call = [](const Offloader& offloader, const std::function<void()>& hook) {
    if (offloader.set_ != nullptr && !offloader.busy() && hook) hook();
  };
  for (const std::shared_ptr<Offloader>& offloader : offloaders) {
    if (IsDue(offloader)) offloader->Finish();
    call(*offloader, offloader->hooks_.on_readable);
  }
  send();
  for (const std::shared_ptr<Offloader>& offloader : offloaders) {
    offloader->readers_first_ = false;
    call(*offloader, offloader->hooks_.on_writable);
  }
  send();
}

}  // namespace mirrorbus::sync
