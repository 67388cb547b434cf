// The threads on which batches run: one for ordinary batches, and a few for lengthy ones.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "brokers/common/thread_pool.h"
#include "brokers/storage/shared_database.h"
#include "schemas/mutex.h"

namespace mirrorbus::storage {

class Worker {
 public:
  // `on_done` is called on the worker's thread, when there is a batch to Take.
  Worker(std::shared_ptr<Database> database, std::function<void()> on_done);
  ~Worker();

  void Start(Batch batch);
  std::optional<Batch> Take();

 private:
  void Run();
  void RunBatch(Batch batch);

  const std::function<void()> on_done_;
  SharedDatabase database_;
  std::optional<broker::ThreadPool> lengthy_threads_;
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Batch> todo_ ABSL_GUARDED_BY(mutex_);
  std::deque<Batch> done_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace mirrorbus::storage
