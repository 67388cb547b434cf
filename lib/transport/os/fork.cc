#include "lib/transport/os/fork.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "schemas/mutex.h"

namespace mirrorbus::transport {
namespace {

std::atomic<uint64_t> fork_count = 0;  // Between the program's start and this process.

struct ForkState {
  Mutex mutex;  // Held across a fork.
  std::set<int> parent_only ABSL_GUARDED_BY(mutex);
  std::vector<std::shared_ptr<const void>> never_destroyed ABSL_GUARDED_BY(mutex);
};

ForkState& TheForkState();

// The lock is taken in one fork handler and released in another, which the analysis cannot follow.
void BeforeFork() ABSL_NO_THREAD_SAFETY_ANALYSIS { TheForkState().mutex.lock(); }
void OnForkInParent() ABSL_NO_THREAD_SAFETY_ANALYSIS { TheForkState().mutex.unlock(); }
void OnForkInChild() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  ++fork_count;
  ForkState& state = TheForkState();
  // The numbers stay taken, so that nothing of the child's can be mistaken for them.
  if (const int null = open("/dev/null", O_RDWR | O_CLOEXEC); null >= 0) {
    for (const int fd : state.parent_only) dup3(null, fd, O_CLOEXEC);
    close(null);
  }
  state.mutex.unlock();
}

ForkState& TheForkState() {
  static ForkState& state = *[] {
    pthread_atfork(BeforeFork, OnForkInParent, OnForkInChild);
    return new ForkState;
  }();
  return state;
}

}  // namespace

ProcessStamp::ProcessStamp() : forks_(fork_count) { TheForkState(); }

bool ProcessStamp::inherited() const {
  return forks_ != fork_count.load(std::memory_order_relaxed);
}

absl::Status InheritedError(std::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat(
      "this ", std::string(what),
      " was opened before a fork, and works only in the parent process: open a new one"));
}

void NeverDestroy(std::shared_ptr<const void> object) {
  ForkState& state = TheForkState();
  const MutexLock lock(state.mutex);
  state.never_destroyed.push_back(std::move(object));
}

ParentOnlyDescriptor::ParentOnlyDescriptor(int fd) : fd_(fd) {
  ForkState& state = TheForkState();
  const MutexLock lock(state.mutex);
  state.parent_only.insert(fd_);
}

ParentOnlyDescriptor::~ParentOnlyDescriptor() {
  ForkState& state = TheForkState();
  const MutexLock lock(state.mutex);
  state.parent_only.erase(fd_);
}

}  // namespace mirrorbus::transport
