// An executor with no thread, whose tasks run when a test says so.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>

#include "lib/sync/executor.h"

namespace mirrorbus::test {

class ManualExecutor final : public sync::Executor {
 public:
  void Start(std::shared_ptr<sync::Task> task) override { tasks_.push_back(std::move(task)); }
  void Wait(sync::Task& task) override {
    const auto found =
        std::ranges::find(tasks_, &task, [](const auto& each) { return each.get(); });
    if (found != tasks_.end()) Run(found - tasks_.begin());
  }

  size_t waiting() const { return tasks_.size(); }
  // The oldest is at place 0.
  void Run(size_t place = 0) {
    const std::shared_ptr<sync::Task> task = std::move(tasks_[place]);
    tasks_.erase(tasks_.begin() + place);
    task->Run();
  }

 private:
  std::deque<std::shared_ptr<sync::Task>> tasks_;
};

}  // namespace mirrorbus::test
