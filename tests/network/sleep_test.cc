// A machine that sleeps. This program's clock_gettime adds the sleep to the one clock that counts
// it.
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "tests/network/fixture.h"

namespace {
std::atomic<time_t> seconds_slept = 0;
}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const auto result = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  if (result == 0 && clock == CLOCK_BOOTTIME) time->tv_sec += seconds_slept;
  return result;
}

namespace mirrorbus::test {
namespace {

using Sleep = NetworkTest;

TEST_F(Sleep, AgesTheStateAndLeavesDeadlinesOnTheSteadyClock) {
  StartBroker();
  Mirror mirror = Subscribe(Bus::ViaBroker(endpoint_));
  const auto fresh = [&] { return mirror.age() < std::chrono::minutes(10); };
  ASSERT_TRUE(Until(fresh));
  seconds_slept += 3600;
  EXPECT_GE(mirror.age(), std::chrono::hours(1));
  EXPECT_TRUE(Until(fresh));
  EXPECT_LT(buses_.back().NextDeadline(), std::chrono::steady_clock::now() + seconds(10));
}

}  // namespace
}  // namespace mirrorbus::test
