// Where protocol logic has its long computations run, so that it needs no thread of its own.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

namespace mirrorbus::sync {

class Task {
 public:
  explicit Task(std::function<void()> work) : work_(std::move(work)) {}

  // Call it once, on any thread. What the work has captured is freed there too.
  void Run() {
    std::exchange(work_, nullptr)();
    done_ = true;
  }
  bool done() const { return done_; }

 private:
  std::function<void()> work_;
  std::atomic<bool> done_ = false;
};

// A broker's executor has threads. A simulator's runs each task at a time of its choice.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void Start(std::shared_ptr<Task> task) = 0;
  // Returns once a task that was started is done.
  virtual void Wait(Task& task) = 0;
};

}  // namespace mirrorbus::sync
