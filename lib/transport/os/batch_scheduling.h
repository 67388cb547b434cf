// How the threads that move messages share a core with the application's.
#pragma once

#include <pthread.h>
#include <sched.h>

namespace mirrorbus::transport {

// Threads started in this scope do not preempt others when they wake. With a core free they run at
// once. With none they keep their fair share, but take several messages at each turn, which spares
// most context switches. A real-time policy is left alone, and inherited.
class BatchScheduling {
 public:
  BatchScheduling() : changed_(sched_getscheduler(0) == SCHED_OTHER && Set(SCHED_BATCH)) {}
  BatchScheduling(const BatchScheduling&) = delete;
  BatchScheduling& operator=(const BatchScheduling&) = delete;
  ~BatchScheduling() {
    if (changed_) Set(SCHED_OTHER);
  }

 private:
  static bool Set(int policy) {
    const sched_param none{};
    return pthread_setschedparam(pthread_self(), policy, &none) == 0;
  }

  bool changed_;
};

}  // namespace mirrorbus::transport
