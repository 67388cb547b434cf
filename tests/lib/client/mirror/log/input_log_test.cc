#include "lib/client/mirror/log/input_log.h"

#include <gmock/gmock.h>

namespace mirrorbus::client {
namespace {

// Three mutations, of which the first two were sent in log 9.
struct InputLogTest : testing::Test {
  void SetUp() override {
    log.reports_all = true;
    log.OnVerified(InputLog::VerifiedRecord{.log = 9});
    for (int i = 0; i < 3; ++i) {
      LoggedWrite write;
      write.Pack({.mutation = true, .name = "move"});
      ASSERT_TRUE(log.Append(std::move(write)).ok());
    }
    log.MarkSent(log.pending()[1]);
  }

  InputLog log;
};

TEST_F(InputLogTest, ConfirmsTheWritesThatTheRecordHasTaken) {
  log.OnVerified(InputLog::VerifiedRecord{.log = 9, .taken = 1});
  ASSERT_EQ(log.unreported.size(), 1U);
  EXPECT_EQ(log.unreported[0].outcome.fate, Fate::kConfirmed);
  EXPECT_EQ(log.settled(), 1U);
  EXPECT_FALSE(log.position().held);
}

TEST_F(InputLogTest, ALostRecordMakesSentWritesUnknownAndHoldsTheRest) {
  log.OnVerified(InputLog::VerifiedRecord{.log = 10});
  ASSERT_EQ(log.unreported.size(), 2U);
  EXPECT_EQ(log.unreported[1].outcome.fate, Fate::kUnknown);
  EXPECT_EQ(log.pending().size(), 1U);
  EXPECT_TRUE(log.position().held);
}

TEST_F(InputLogTest, OnlyAnUnsentWriteIsCancelledAtOnce) {
  EXPECT_EQ(log.Cancel(3), Cancellation::kCancelled);
  EXPECT_EQ(log.Cancel(2), Cancellation::kRequested);
  EXPECT_EQ(log.Cancel(3), Cancellation::kTooLate);
  EXPECT_EQ(log.pending().size(), 2U);
}

}  // namespace
}  // namespace mirrorbus::client
