#include "brokers/common/thread_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "lib/transport/os/blocked_signals.h"

namespace mirrorbus::broker {

ThreadPool::~ThreadPool() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  queued_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Start(std::shared_ptr<sync::Task> task) {
  {
    const MutexLock lock(mutex_);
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
  }
  queued_.notify_one();
}

// A task that no thread has begun is run here.
void ThreadPool::Wait(sync::Task& task) {
  mutex_.lock();
  const auto queued = std::ranges::find(queue_, &task, [](const auto& each) { return each.get(); });
  if (queued == queue_.end()) {
    while (!task.done()) finished_.wait(mutex_);
    return mutex_.unlock();
  }
  const std::shared_ptr<sync::Task> taken = std::move(*queued);
  queue_.erase(queued);
  mutex_.unlock();
  taken->Run();
}

void ThreadPool::Work() {
  const MutexLock lock(mutex_);
  for (;;) {
    while (queue_.empty() && !stopping_) queued_.wait(mutex_);
    if (queue_.empty()) return;
    const std::shared_ptr<sync::Task> task = std::move(queue_.front());
    queue_.pop_front();
    ++running_;
    mutex_.unlock();
    task->Run();
    mutex_.lock();
    --running_;
    finished_.notify_all();
    on_done_();
  }
}

}  // namespace mirrorbus::broker
