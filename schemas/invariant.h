// MB_INVARIANT(condition) states what the code guarantees of itself. It never checks input.
#pragma once

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace mirrorbus {

// Unless this is set, no invariant is evaluated. Debug builds start with it set, which the
// sanitizers' builds are, and the simulator sets it in any build.
#ifdef NDEBUG
inline std::atomic<bool> check_invariants = false;
#else
inline std::atomic<bool> check_invariants = true;
#endif

[[noreturn]] inline void FailInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: this invariant is false: %s\n", file, line, condition);
  std::abort();
}

}  // namespace mirrorbus

#define MB_INVARIANT(...)                                                          \
  (!::mirrorbus::check_invariants.load(std::memory_order_relaxed) || (__VA_ARGS__) \
       ? void()                                                                    \
       : ::mirrorbus::FailInvariant(#__VA_ARGS__, __FILE__, __LINE__))
