// The threads on which batches run: one for ordinary batches, and a few for lengthy ones.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "brokers/common/thread_pool.h"
#include "brokers/storage/shared_database.h"
#include "schemas/mutex.h"

namespace mirrorbus::storage {

class Worker {
 public:
  // `on_done` is called on one of the worker's threads, when there is a batch to Take.
  Worker(std::shared_ptr<Database> database, std::function<void()> on_done)
      : database_(std::move(database)), on_done_(std::move(on_done)) {
    // The thread starts now, or it would inherit the batch scheduling of the server's thread.
    ordinary_thread_.Start(std::make_shared<sync::Task>([] {}));
  }

  // Closing the database writes to it, so that too runs on a thread that takes no signal.
  ~Worker() {
    lengthy_threads_.reset();
    ordinary_thread_.Start(std::make_shared<sync::Task>([this] { database_.reset(); }));
  }

  void Start(Batch batch) {
    broker::ThreadPool& threads = batch.lengthy ? *lengthy_threads_ : ordinary_thread_;
    threads.Start(std::make_shared<sync::Task>(
        [this, held = std::make_shared<Batch>(std::move(batch))] { Run(*held); }));
  }

  std::optional<Batch> Take() {
    const MutexLock lock(mutex_);
    if (done_.empty()) return std::nullopt;
    Batch batch = std::move(done_.front());
    done_.pop_front();
    return batch;
  }

 private:
  // Each may hold a copy of its topic. Further lengthy batches wait for them.
  static constexpr size_t kMostLengthyBatches = 8;

  void Run(Batch& batch) {
    shared_.Run(batch);
    {
      const MutexLock lock(mutex_);
      done_.push_back(std::move(batch));
    }
    on_done_();
  }

  std::shared_ptr<Database> database_;
  const std::function<void()> on_done_;
  SharedDatabase shared_{*database_};
  Mutex mutex_;
  std::deque<Batch> done_ ABSL_GUARDED_BY(mutex_);
  std::optional<broker::ThreadPool> lengthy_threads_{std::in_place, kMostLengthyBatches, [] {}};
  broker::ThreadPool ordinary_thread_{1, [] {}};
};

}  // namespace mirrorbus::storage
