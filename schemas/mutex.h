// The project's lock: a std::mutex that Clang's -Wthread-safety can check.
//
// Mark each field that it guards ABSL_GUARDED_BY(mutex_), and each function that expects it to be
// held ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_). To wait, loop on a std::condition_variable_any:
// `while (!ready_) changed_.wait(mutex_);`.
//
// absl::Mutex is not used because ThreadSanitizer cannot see it in a prebuilt Abseil, and because
// it keeps lists of waiting threads, which a forked child does not have.
#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace mirrorbus {

class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  std::lock_guard<Mutex> lock_;
};

}  // namespace mirrorbus
