#include "brokers/storage/worker.h"

#include <utility>

#include "lib/transport/os/blocked_signals.h"

namespace mirrorbus::storage {
namespace {

// Each may hold a copy of its topic. Further lengthy batches wait for them.
constexpr size_t kMostLengthyBatches = 8;

}  // namespace

Worker::Worker(std::shared_ptr<Database> database, std::function<void()> on_done)
    : on_done_(std::move(on_done)),
      database_(*database),
      lengthy_threads_(std::in_place, kMostLengthyBatches, [] {}),
      thread_(transport::StartThread([this, database = std::move(database)]() mutable {
        Run();
        database.reset();
      })) {}

Worker::~Worker() {
  lengthy_threads_.reset();
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Worker::Start(Batch batch) {
  if (batch.lengthy) {
    return lengthy_threads_->Start(std::make_shared<sync::Task>(
        [this, held = std::make_shared<Batch>(std::move(batch))] { RunBatch(std::move(*held)); }));
  }
  {
    const MutexLock lock(mutex_);
    todo_ = std::move(batch);
  }
  changed_.notify_one();
}

std::optional<Batch> Worker::Take() {
  const MutexLock lock(mutex_);
  if (done_.empty()) return std::nullopt;
  Batch batch = std::move(done_.front());
  done_.pop_front();
  return batch;
}

void Worker::RunBatch(Batch batch) {
  database_.Run(batch);
  {
    const MutexLock lock(mutex_);
    done_.push_back(std::move(batch));
  }
  on_done_();
}

void Worker::Run() {
  const MutexLock lock(mutex_);
  for (;;) {
    while (!todo_ && !stopping_) changed_.wait(mutex_);
    if (!todo_) return;
    Batch batch = *std::exchange(todo_, std::nullopt);
    mutex_.unlock();
    RunBatch(std::move(batch));
    mutex_.lock();
  }
}

}  // namespace mirrorbus::storage
