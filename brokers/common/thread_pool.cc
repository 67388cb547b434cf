#include "brokers/common/thread_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "lib/transport/os/blocked_signals.h"

namespace mirrorbus::broker {

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  queued_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Start(std::shared_ptr<sync::Task> task) {
  std::unique_lock lock(mutex_);
  if (running_ + queue_.size() >= threads_.size() && threads_.size() < most_threads_) {
    try {
      threads_.push_back(transport::StartThread([this] { Work(); }));
    } catch (const std::system_error&) {
      // The system has no thread to give, so the task waits for one of ours, or runs here.
    }
  }
  if (threads_.empty()) {
    task->Run();
    return on_done_();
  }
  queue_.push_back(std::move(task));
  lock.unlock();
  queued_.notify_one();
}

void ThreadPool::Wait(sync::Task& task) {
  std::unique_lock lock(mutex_);
  const auto queued = std::ranges::find(queue_, &task, [](const auto& each) { return each.get(); });
  if (queued == queue_.end()) return finished_.wait(lock, [&task] { return task.done(); });
  const std::shared_ptr<sync::Task> taken = std::move(*queued);
  queue_.erase(queued);
  lock.unlock();
  taken->Run();
}

void ThreadPool::Work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    queued_.wait(lock, [this] { return !queue_.empty() || stopping_; });
    if (queue_.empty()) return;
    const std::shared_ptr<sync::Task> task = std::move(queue_.front());
    queue_.pop_front();
    ++running_;
    lock.unlock();
    task->Run();
    lock.lock();
    --running_;
    finished_.notify_all();
    on_done_();
  }
}

}  // namespace mirrorbus::broker
