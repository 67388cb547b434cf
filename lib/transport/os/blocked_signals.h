// Keeping the application's signals away from our threads, and from calls that they would fail.
#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace mirrorbus::transport {

// Signals wait until its scope ends, or go to another thread. Those of a crash are left alone.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int crash : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP})
      sigdelset(&blocked, crash);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// The thread takes no signal. So a write of its own to a closed pipe, or past a limit on file size,
// fails where it would end the process.
template <class... Arguments>
std::thread StartThread(Arguments&&... arguments) {
  const BlockedSignals blocked;
  return std::thread(std::forward<Arguments>(arguments)...);
}

}  // namespace mirrorbus::transport
