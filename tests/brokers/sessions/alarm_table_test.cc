#include "brokers/sessions/alarm_table.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace mirrorbus::broker {
namespace {

TEST(AlarmTable, RingsEachAlarmAtTheTimeThatWasLastSet) {
  std::mt19937 random(1);
  AlarmTable alarms;
  std::map<uint32_t, wire::Time> model;
  size_t rung = 0;
  wire::Time now;
  for (int step = 0; step < 2000; ++step) {
    const uint32_t slot = random() % 200;
    model[slot] = random() % 8 == 0 ? wire::kNever : now + std::chrono::seconds(1 + random() % 300);
    alarms.Set(slot, model[slot]);
    now += std::chrono::seconds(random() % 3);
    std::vector<uint32_t> due;
    for (auto& [each, time] : model) {
      ASSERT_EQ(alarms.At(each), time);
      ASSERT_LE(alarms.next(), time);
      if (time > now) continue;
      due.push_back(each);
      time = wire::kNever;
    }
    ASSERT_EQ(alarms.TakeDue(now), due);
    ASSERT_GT(alarms.next(), now);
    rung += due.size();
  }
  EXPECT_GT(rung, 500U);
}

}  // namespace
}  // namespace mirrorbus::broker
