// Real brokers, which are killed, stopped, or run out of disk.
#include <filesystem>

#include "mirrorbus/broker.h"
#include "tests/storage/shop.h"
#include "tests/support/child_process.h"
#include "tests/support/loopback.h"

namespace mirrorbus::test {
namespace {

class StoredBroker : public testing::Test {
 protected:
  // Returns its status.
  std::string Start(const std::vector<std::string>& more = {}) {
    std::vector<std::string> command = {MIRRORBUS_TEST_BROKER, endpoint_, folder_.path()};
    command.insert(command.end(), more.begin(), more.end());
    return broker_.emplace(command).ReadLine().value_or("no answer");
  }
  std::string Served() {
    Bus bus = Must(Bus::ViaBroker(endpoint_));
    Mirror mirror = Must(bus.Subscribe<shop::Item>(kShop));
    Ok(mirror.WaitVerified(kPatience));
    return ItemsOf(mirror);
  }

  const ScratchFolder folder_;
  const std::string endpoint_ = FreeEndpoint();
  std::optional<ChildProcess> broker_;
  Bus bus_ = Must(Bus::ViaBroker(endpoint_));
};

TEST_F(StoredBroker, DeletedKeyReturnsAfterACrash) {
  ASSERT_EQ(Start(), "OK");
  {
    Publisher shop = OpenShop(bus_);
    for (const char* name : {"kept", "early", "late"}) Stock(shop, name, 1);
    Ok(shop.WaitAcked(kPatience));
    shop.Collection<shop::Item>().Remove("early");
    for (int value = 0; value < 15; ++value) {  // Enough for one compaction.
      Stock(shop, "filler", value, 400'000);
      Ok(shop.WaitAcked(kPatience));
    }
    shop.Collection<shop::Item>().Remove("late");
    Ok(shop.Commit());
    Ok(shop.WaitAcked(kPatience));
    broker_->Kill();
  }
  ASSERT_EQ(Start(), "OK");
  EXPECT_EQ(Served(), "filler=14 kept=1");
  broker_.reset();
  EXPECT_LT(Must(Must(storage::OpenSqlite(folder_.path()))->Read(kShop)).size(), 10U);
}

TEST_F(StoredBroker, NoAckedCommitIsLostWheneverItIsKilled) {
  ASSERT_EQ(Start(), "OK");
  Publisher shop = OpenShop(bus_);
  int64_t value = 0;
  for (int round = 1; round <= 5; ++round) {
    const auto acked = [&] { return value - static_cast<int64_t>(shop.unacked_commits()); };
    const int64_t goal = value + 7 * round;
    ASSERT_TRUE(RunUntil([&] { return acked() >= goal; },
                         [&] {
                           Stock(shop, "n", ++value);
                           bus_.Poll(std::chrono::microseconds(1));
                         }));
    broker_->Kill();
    const std::string stored = StoredItems(*Must(storage::OpenSqlite(folder_.path())));
    EXPECT_GE(std::stoll(stored.substr(2)), acked());
    ASSERT_EQ(Start(), "OK");
  }
  Ok(shop.WaitAcked(kPatience));
}

TEST_F(StoredBroker, ALogThatWasDamagedAfterACrashIsNotTakenForAnOlderState) {
  ASSERT_EQ(Start(), "OK");
  {
    Publisher shop = OpenShop(bus_);
    for (const int value : {1, 2, 3}) {
      Stock(shop, "a", value);
      Ok(shop.WaitAcked(kPatience));
    }
    broker_->Kill();
  }
  std::string log = ReadFile(folder_.Path("mirrorbus.db-wal"));
  log[log.size() - 100] ^= 1;
  folder_.Write("mirrorbus.db-wal", log);
  EXPECT_THAT(Start(), testing::HasSubstr("has lost its last 1 writes"));
  broker_.reset();
  std::filesystem::remove(folder_.Path("mirrorbus.db-lock"));
  ASSERT_EQ(Start(), "OK");
  EXPECT_EQ(Served(), "a=2");
}

TEST_F(StoredBroker, AFullDiskIsAClearErrorAndLosesNothingAcked) {
  ASSERT_EQ(Start({"300000"}), "OK");
  Publisher shop = OpenShop(bus_);
  Stock(shop, "a", 1);
  Ok(shop.WaitAcked(kPatience));
  Stock(shop, "b", 2, 400'000);
  EXPECT_TRUE(
      Fails(shop.WaitAcked(kPatience), absl::StatusCode::kResourceExhausted, "disk is full"));
  broker_->Write("\n");
  EXPECT_THAT(broker_->ReadLine().value_or(""), testing::HasSubstr("disk is full"));
  EXPECT_EQ(Served(), "a=1");
  broker_->Kill();
  ASSERT_EQ(Start(), "OK");
  EXPECT_EQ(Served(), "a=1");
}

TEST_F(StoredBroker, ASecondBrokerOnTheFolderIsRefused) {
  ASSERT_EQ(Start(), "OK");
  EXPECT_TRUE(Fails(Broker::Start({.listen = {FreeEndpoint()}, .data = folder_.path()}).status(),
                    absl::StatusCode::kAlreadyExists, "in use by another broker"));
}

TEST_F(StoredBroker, StoppingStoresAllThatItHolds) {
  std::optional<Broker> broker =
      Must(Broker::Start({.listen = {endpoint_}, .data = folder_.path()}));
  Publisher shop = OpenShop(bus_);
  Publisher plain = OpenShop(bus_, {}, "plain");
  for (Publisher* publisher : {&shop, &plain}) {
    Stock(*publisher, "a", 0);
    Ok(publisher->WaitAcked(kPatience));
  }
  for (int value = 1; value <= 20; ++value) Stock(shop, "a", value, 10'000);
  // It shares their connection, so its ack shows that the broker has them.
  Stock(plain, "a", 1);
  Ok(plain.WaitAcked(kPatience));
  broker.reset();
  EXPECT_EQ(StoredItems(*Must(storage::OpenSqlite(folder_.path()))), "a=20");
}

}  // namespace
}  // namespace mirrorbus::test
