// Generated code among macros that have its names.
#include <gtest/gtest.h>
#include <sched.h>

#include <cerrno>
#include <ctime>

#define ProgramsOwnMacro 7  // NOLINT(readability-identifier-naming)
#include "macros_mirrorbus.h"

namespace mirrorbus::test {
namespace {

TEST(GeneratedAmongMacros, EveryNameCanBeSpelledAndTheMacrosComeBack) {
  namespace logged = system_::log::mb;
  const logged::Alarm alarm{.clock = logged::Clock::CLOCK_MONOTONIC_,
                            .fault = logged::Fault::FromEBADF({.ECONNREFUSED_ = ECONNREFUSED}),
                            .sched_priority_ = ProgramsOwnMacro};
  EXPECT_EQ(static_cast<int64_t>(alarm.clock), 1);
  EXPECT_EQ(static_cast<int64_t>(logged::Alarm().clock), INT64_MIN);
  EXPECT_EQ(alarm.fault.kind(), logged::Fault::Kind::EBADF_);
  EXPECT_EQ(alarm.fault.AsEBADF()->ECONNREFUSED_, ECONNREFUSED);
  EXPECT_EQ(alarm.sched_priority_, 7);
}

}  // namespace
}  // namespace mirrorbus::test

#undef ProgramsOwnMacro
