// One database, used in turns by the threads that run batches.
#pragma once

#include <condition_variable>
#include <deque>

#include "brokers/storage/batch.h"
#include "schemas/mutex.h"

namespace mirrorbus::storage {

// An ordinary batch has the database throughout, and goes ahead of all that wait. A lengthy one has
// it only for each step of a read or a write. So the first waits for one step at most.
class SharedDatabase {
 public:
  explicit SharedDatabase(Database& database) : database_(database) {}

  // Safe from any thread.
  void Run(Batch& batch);

 private:
  class Stepping;

  // `user` is any address that no other user has.
  void Enter(const void* user, bool ahead);
  void Leave();

  Database& database_;
  Mutex mutex_;
  std::condition_variable_any left_;
  std::deque<const void*> users_ ABSL_GUARDED_BY(mutex_);  // The first has the database.
};

}  // namespace mirrorbus::storage
