// The threads on which a broker's long tasks run.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "lib/sync/executor.h"
#include "schemas/mutex.h"

namespace mirrorbus::broker {

// The pool starts a thread only when a task finds none idle. With `most_threads` at work, tasks
// wait in order; each topic has a few at most. One thread calls Start and Wait.
class ThreadPool final : public sync::Executor {
 public:
  // `on_done` is called after each task, on the thread that ran it.
  ThreadPool(size_t most_threads, std::function<void()> on_done)
      : most_threads_(most_threads), on_done_(std::move(on_done)) {}
  // Runs the tasks that are left.
  ~ThreadPool() override;

  void Start(std::shared_ptr<sync::Task> task) override;
  void Wait(sync::Task& task) override;

 private:
  void Work();

  const size_t most_threads_;
  const std::function<void()> on_done_;
  std::vector<std::thread> threads_;
  Mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable_any finished_;
  std::deque<std::shared_ptr<sync::Task>> queue_ ABSL_GUARDED_BY(mutex_);
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace mirrorbus::broker
