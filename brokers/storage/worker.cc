#include "brokers/storage/worker.h"

#include <utility>

#include "lib/transport/blocked_signals.h"

namespace mirrorbus::storage {

Worker::Worker(std::shared_ptr<Database> database, std::function<void()> on_done)
    : on_done_(std::move(on_done)),
      thread_(transport::StartThread([this, database = std::move(database)]() mutable {
        Run(*database);
        database.reset();
      })) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Worker::Start(Batch batch) {
  {
    const std::lock_guard lock(mutex_);
    todo_ = std::move(batch);
  }
  changed_.notify_one();
}

std::optional<Batch> Worker::Take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(done_, std::nullopt);
}

void Worker::Run(Database& database) {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return todo_ || stopping_; });
    if (!todo_) return;
    Batch batch = *std::exchange(todo_, std::nullopt);
    lock.unlock();
    batch.Run(database);
    lock.lock();
    done_ = std::move(batch);
    lock.unlock();
    on_done_();
  }
}

}  // namespace mirrorbus::storage
