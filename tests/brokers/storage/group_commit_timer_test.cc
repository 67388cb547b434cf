#include "brokers/storage/group_commit_timer.h"

#include <gtest/gtest.h>

#include <span>
#include <vector>

namespace mirrorbus::broker {
namespace {

using namespace std::chrono_literals;

class GroupCommit : public testing::Test {
 protected:
  void Write(size_t first, size_t count, size_t writes = 1) {
    for (auto& writer : std::span(writers_).subspan(first, count))
      timer_.OnWrite(writer, writes, now_);
  }
  void Store() {
    timer_.OnStarted(now_);
    timer_.OnFinished(now_ += storage_time_);
  }
  // Two batches show that these clients loop.
  void Loop(size_t count) {
    for (int batch = 0; batch < 2; ++batch) {
      Write(0, count);
      Store();
    }
  }
  bool waits() const { return timer_.due() > now_; }

  wire::Time now_ = wire::Time() + 1h;
  Duration storage_time_ = 1ms;
  GroupCommitTimer timer_;
  std::vector<GroupCommitTimer::WriterHistory> writers_{50};
};

TEST_F(GroupCommit, ALoneWriterNeverWaits) {
  Loop(1);
  Write(0, 1);
  EXPECT_FALSE(waits());
}

TEST_F(GroupCommit, WaitsUntilTheLastLoopingWriterIsBack) {
  Loop(3);
  Write(0, 2);
  Write(0, 2);
  EXPECT_TRUE(waits());
  Write(2, 1);
  EXPECT_FALSE(waits());
}

TEST_F(GroupCommit, NobodyWaitsForClientsThatWriteNowAndThen) {
  for (int batch = 0; batch < 3; ++batch) {
    now_ += GroupCommitTimer::kLongestWait + 1ms;
    Write(0, 1);
    EXPECT_FALSE(waits());
    Write(1, 9);
    Store();
  }
}

TEST_F(GroupCommit, ACrowdGoesInHalvesWhileStorageIsQuick) {
  Loop(50);
  for (size_t turn = 0; turn < 20; ++turn) {
    const size_t first = turn % 2 * 25;
    Write(first, 24);
    now_ += 2ms;
    EXPECT_TRUE(waits());
    Write(first + 24, 1);
    EXPECT_FALSE(waits());
    Store();
  }
}

TEST_F(GroupCommit, TheHalvesMergeWhenStorageIsSlow) {
  storage_time_ = 10ms;
  for (size_t turn = 0; turn < 20; ++turn) {
    Write(turn % 2 * 25, 25);
    Store();
  }
  Write(0, 25);
  now_ += 3ms;
  EXPECT_TRUE(waits());
  Write(25, 25);
  EXPECT_FALSE(waits());
}

TEST_F(GroupCommit, GivesUpOnWritersThatHaveStopped) {
  Loop(2);
  Write(0, 1);
  EXPECT_EQ(timer_.due(), now_ + GroupCommitTimer::kShortestWait / 2);
  Store();
  Write(0, 1);
  EXPECT_FALSE(waits());
}

TEST_F(GroupCommit, WritersThatTrickleInCannotHoldABatchPastTheLongestWait) {
  Loop(50);
  const wire::Time finished = now_;
  for (size_t writer = 0; writer < 20; ++writer, now_ += 1ms) Write(writer, 1);
  EXPECT_GT(timer_.due(), finished);
  EXPECT_LE(timer_.due(), finished + GroupCommitTimer::kLongestWait);
}

TEST_F(GroupCommit, EnoughWritesGoAtOnce) {
  Loop(2);
  Write(0, 1, GroupCommitTimer::kEnoughWrites);
  EXPECT_FALSE(waits());
}

}  // namespace
}  // namespace mirrorbus::broker
