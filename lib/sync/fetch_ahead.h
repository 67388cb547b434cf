// A broker's many sessions seldom stay in the processor's cache. Fetching all of an object at once
// takes about as long as its first use would.
#pragma once

#include <cstddef>

namespace mirrorbus::sync {

// Only a hint, so the memory need not be valid.
inline void FetchAhead(const void* memory, size_t bytes) {
  constexpr size_t kLineBytes = 64;
  for (size_t offset = 0; offset < bytes + kLineBytes; offset += kLineBytes)
    __builtin_prefetch(static_cast<const char*>(memory) + offset);
  asm volatile("");  // GCC drops calls to a function that does nothing but prefetch.
}

}  // namespace mirrorbus::sync
