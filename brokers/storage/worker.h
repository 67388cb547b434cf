// The thread on which batches run, one at a time.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "brokers/storage/batch.h"

namespace mirrorbus::storage {

class Worker {
 public:
  // `on_done` is called on the worker's thread, when there is a batch to Take.
  Worker(std::shared_ptr<Database> database, std::function<void()> on_done);
  ~Worker();

  void Start(Batch batch);
  std::optional<Batch> Take();

 private:
  void Run(Database& database);

  const std::function<void()> on_done_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Batch> todo_;
  std::optional<Batch> done_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace mirrorbus::storage
