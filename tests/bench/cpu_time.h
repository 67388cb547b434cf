// CPU time, user and system. A process's is that of all its threads.
#pragma once

#include <sys/types.h>

#include <ctime>
#include <stdexcept>

namespace mirrorbus::bench {

inline double CpuSeconds(clockid_t clock) {
  timespec time{};
  if (clock_gettime(clock, &time) != 0) throw std::runtime_error("cannot read a CPU clock");
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

inline double CpuSecondsOf(pid_t pid) {
  clockid_t clock{};
  if (clock_getcpuclockid(pid, &clock) != 0) throw std::runtime_error("a process has gone");
  return CpuSeconds(clock);
}

}  // namespace mirrorbus::bench
