#include "lib/client/mirror/log/sliding_queue.h"

#include <gtest/gtest.h>

#include <deque>
#include <memory>
#include <random>

namespace mirrorbus::client {
namespace {

TEST(SlidingQueue, HoldsWhatADequeDoesInRoomThatFollowsItsSize) {
  std::mt19937 random(1);
  SlidingQueue<int> queue;
  std::deque<int> model;
  for (int step = 0; step < 5000; ++step) {
    if (model.empty() || (model.size() < 40 && random() % 2 == 0)) {
      queue.emplace_back(step);
      model.push_back(step);
    } else {
      const size_t place = random() % 8 == 0 ? random() % model.size() : 0;
      queue.erase(queue.begin() + place);
      model.erase(model.begin() + place);
    }
    ASSERT_EQ(queue.empty(), model.empty());
    ASSERT_TRUE(std::ranges::equal(queue, model));
    ASSERT_LE(queue.capacity(), 4 * 40U);
  }
}

TEST(SlidingQueue, FreesARemovedItemAtOnce) {
  const auto item = std::make_shared<int>();
  SlidingQueue<std::shared_ptr<int>> queue;
  queue.emplace_back(item);
  queue.emplace_back(nullptr);
  queue.pop_front();
  EXPECT_EQ(item.use_count(), 1);
}

TEST(SlidingQueue, KeepsTheRoomOfABurstOnlyWhileBurstsGoOn) {
  SlidingQueue<int> queue;
  const auto room_after = [&queue](int burst) {
    for (int i = 0; i < burst; ++i) queue.emplace_back(i);
    while (!queue.empty()) queue.pop_front();
    return queue.capacity();
  };
  EXPECT_GE(room_after(1000), 1000U);
  EXPECT_LT(room_after(1), 100U);
}

}  // namespace
}  // namespace mirrorbus::client
