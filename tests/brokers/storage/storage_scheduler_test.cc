#include "brokers/storage/storage_scheduler.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

class Scheduling : public testing::Test {
 protected:
  storage::Batch AssembleOne(bool lengthy = false) {
    std::vector<storage::Job> jobs;
    jobs.push_back({.kind = storage::Job::Kind::kAppend, .lengthy = lengthy});
    return scheduler_.Assemble(std::move(jobs), now_);
  }
  void RunOne(const absl::Status& outcome = {}) {
    storage::Batch batch = AssembleOne();
    ASSERT_TRUE(scheduler_.Start(batch));
    scheduler_.OnFinished(batch, outcome, now_);
  }
  void Write(GroupCommitTimer::WriterHistory& writer) {
    scheduler_.group_commit().OnWrite(writer, 1, now_);
  }

  const wire::Time now_ = wire::Time() + std::chrono::hours(1);
  StorageScheduler scheduler_{/*unpurged=*/false, /*lengthy_batches=*/true};
};

TEST_F(Scheduling, ABatchGoesWhenThereIsWorkAndNoOtherIsRunning) {
  EXPECT_EQ(scheduler_.Due(/*has_jobs=*/false), wire::kNever);
  EXPECT_LE(scheduler_.Due(/*has_jobs=*/false, /*prefixes_changed=*/true), now_);
  EXPECT_LE(scheduler_.Due(/*has_jobs=*/true), now_);
  storage::Batch batch = AssembleOne();
  ASSERT_TRUE(scheduler_.Start(batch));
  EXPECT_EQ(scheduler_.Due(/*has_jobs=*/true), wire::kNever);
  scheduler_.OnFinished(batch, absl::OkStatus(), now_);
  EXPECT_LE(scheduler_.Due(/*has_jobs=*/true), now_);
}

TEST_F(Scheduling, ABatchWaitsBrieflyForTheWritersOfTheLastOne) {
  GroupCommitTimer::WriterHistory first;
  GroupCommitTimer::WriterHistory second;
  for (int batch = 0; batch < 2; ++batch) {
    Write(first);
    Write(second);
    RunOne();
  }
  Write(first);
  EXPECT_EQ(scheduler_.Due(/*has_jobs=*/true), now_ + GroupCommitTimer::kShortestWait / 2);
  Write(second);
  EXPECT_LE(scheduler_.Due(/*has_jobs=*/true), now_);
}

TEST_F(Scheduling, ALengthyJobHoldsUpNoOtherBatch) {
  EXPECT_FALSE(scheduler_.Start(AssembleOne(/*lengthy=*/true)));
  std::optional<storage::Batch> lengthy = scheduler_.TakeLengthyBatch();
  ASSERT_TRUE(lengthy && lengthy->lengthy && lengthy->jobs.size() == 1);
  EXPECT_LE(scheduler_.Due(/*has_jobs=*/true), now_);
  EXPECT_TRUE(scheduler_.busy());
  scheduler_.OnFinished(*lengthy, absl::OkStatus(), now_);
  EXPECT_FALSE(scheduler_.busy());
}

TEST_F(Scheduling, AfterAFailedWriteAProbeGoesThoughNobodyWrites) {
  RunOne(absl::ResourceExhaustedError("the disk is full"));
  EXPECT_FALSE(scheduler_.failure().ok());
  const wire::Time due = scheduler_.Due(/*has_jobs=*/false);
  ASSERT_EQ(due, now_ + StorageUpkeep::kRetryInterval);
  storage::Batch probe = scheduler_.Assemble({}, due);
  ASSERT_TRUE(scheduler_.Start(probe));
  scheduler_.OnFinished(probe, std::nullopt, due);
  EXPECT_TRUE(scheduler_.failure().ok());
}

}  // namespace
}  // namespace mirrorbus::broker
