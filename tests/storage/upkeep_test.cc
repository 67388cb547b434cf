// The work that a hub asks of storage beside its topics' own.
#include <string>
#include <vector>

#include "brokers/storage/storage_upkeep.h"
#include "tests/storage/rig.h"

namespace mirrorbus::test {
namespace {

TEST(StorageUpkeep, ARemovalIsConfirmedOnlyOnceItIsPurged) {
  const ScratchFolder folder;
  const auto database = Must(storage::OpenSqlite(folder.path()));
  const std::vector<std::string> frames(4, std::string(1 << 20, 'x'));
  Ok(database->Commit(std::vector{WriteOf(storage::Write::Kind::kAppend, "a", 1, frames)}));
  broker::StorageUpkeep upkeep(/*unpurged=*/false);
  const wire::Time now = wire::Time() + std::chrono::hours(1);
  storage::Batch batch;
  batch.jobs.push_back({storage::Job::Kind::kErase, {"a"}});
  int batches = 0;
  for (; batches == 0 || upkeep.due() <= now; ++batches) {
    if (batches != 0) batch = {};
    upkeep.AddTo(batch, now);
    batch.Run(*database);
    upkeep.OnFinished(batch, std::nullopt, now);
    EXPECT_EQ(batch.jobs.empty(), upkeep.holds_removals());
  }
  EXPECT_GT(batches, 1);
  EXPECT_EQ(batch.jobs.size(), 1U);
}

using FullDisk = Rig;

TEST_F(FullDisk, HealthReturnsWithTheRoomThoughNobodyWrites) {
  disk_.full_for = kShop;
  Publisher shop = OpenShop(Connect());
  Stock(shop, "a", 1);
  EXPECT_FALSE(shop.WaitAcked(kPatience).ok());
  Pass(3 * broker::StorageUpkeep::kRetryInterval);
  EXPECT_TRUE(Fails(hub_->health(), absl::StatusCode::kResourceExhausted, "cannot store topic"));
  disk_.full_for.clear();
  EXPECT_TRUE(Until([this] { return hub_->health().ok(); }));
}

}  // namespace
}  // namespace mirrorbus::test
