// What becomes of sockets, threads and locks when the application forks.
//
// A child has copies of its parent's objects, but none of their threads, and their descriptors are
// still the parent's. So it must neither use nor destroy them.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/status.h"

namespace mirrorbus::transport {

// Remembers the process in which it was made. Safe from any thread, and from a signal handler.
class ProcessStamp {
 public:
  ProcessStamp();
  // Whether this process was forked from the one that made the stamp.
  bool inherited() const;

 private:
  uint64_t forks_;
};

// The error of a "bus", say, that is used in a child.
absl::Status InheritedError(std::string_view what);

// Keeps an inherited object until the process ends, so that its destructor never runs.
void NeverDestroy(std::shared_ptr<const void> object);

// One T for the process, which outlives all statics. A child starts with a new one.
template <class T>
T& PerProcess() {
  static T* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new T; });
    return new T;
  }();
  return *instance;
}

// While it lives, a forked child gets /dev/null in place of the descriptor. Otherwise the child
// would keep an address or a lock taken after its parent has given that up. Drop it before the
// descriptor is closed.
class ParentOnlyDescriptor {
 public:
  explicit ParentOnlyDescriptor(int fd);
  ParentOnlyDescriptor(const ParentOnlyDescriptor&) = delete;
  ParentOnlyDescriptor& operator=(const ParentOnlyDescriptor&) = delete;
  ~ParentOnlyDescriptor();

 private:
  const int fd_;
};

}  // namespace mirrorbus::transport
