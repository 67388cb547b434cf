// Threads that are still in the module when the interpreter exits.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace mirrorbus::python {

// The thread that runs the interpreter's exit, once that has begun.
inline std::atomic<std::thread::id> exiting_thread;

// Calls into the module that have not returned, on any thread. The GIL guards it.
inline int calls_in_progress = 0;

inline bool AnotherThreadIsExiting() {
  const std::thread::id exiting = exiting_thread;
  return exiting != std::thread::id() && exiting != std::this_thread::get_id();
}

// Before 3.14, a thread that asks a finalizing interpreter for the GIL is ended by unwinding its
// stack, which aborts the process at the first C++ frame that may not throw. This stops the thread
// where the unwinding reaches it, as later versions do themselves.
class StopIfFinalizing {
 public:
  StopIfFinalizing() = default;
  StopIfFinalizing(const StopIfFinalizing&) = delete;
  StopIfFinalizing& operator=(const StopIfFinalizing&) = delete;
  ~StopIfFinalizing() { Now(); }

  static void Now() {
    while (AnotherThreadIsExiting() && Finalizing()) pause();
  }

 private:
  static bool Finalizing() {
#if PY_VERSION_HEX >= 0x030D0000
    return Py_IsFinalizing() != 0;
#else
    return _Py_IsFinalizing() != 0;
#endif
  }
};

// `work` must not throw.
template <class Work>
void WithoutGil(Work work) {
  const StopIfFinalizing stop;
  PyThreadState* state = PyEval_SaveThread();
  work();
  PyEval_RestoreThread(state);
}

// Lets calls return that have only lost the GIL for a moment. One that stays is in a callback.
inline void AwaitCalls() {
  constexpr int kMostMilliseconds = 100;
  for (int waited = 0; calls_in_progress != 0 && waited < kMostMilliseconds; ++waited)
    WithoutGil([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
}

}  // namespace mirrorbus::python
