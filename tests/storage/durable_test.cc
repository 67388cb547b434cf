// Durable topics, as their publishers and subscribers see them.
#include <cstdlib>
#include <filesystem>

#include "lib/dynamic/dynamic.h"
#include "tests/storage/rig.h"

namespace mirrorbus::test {
namespace {

using absl::StatusCode;
using std::chrono::seconds;

class Durable : public Rig {
 protected:
  // Leaves a=1 and b=2 stored at commit 2, with no publisher.
  void StoreTwo(std::string_view topic = kShop) {
    Publisher shop = OpenShop(bus_, {.durable = true}, topic);
    Stock(shop, "a", 1);
    Stock(shop, "b", 2);
    Ok(shop.WaitAcked(kPatience));
  }
  Publisher PublishAs(const std::string& fields) {
    const schema::TypePtr type =
        TypeFrom(absl::StrCat("namespace shop; table Item {", fields, "}"), "Item");
    return Must(dynamic::Publish(bus_, kShop, {{type}, {.durable = true}}));
  }

  Bus& bus_ = Connect();
};

TEST_F(Durable, ACommitIsAckedAndShownOnlyOnceItIsStored) {
  Publisher shop = OpenShop(bus_);
  Mirror early = Follow();
  for (const int value : {1, 2}) {  // A snapshot, and then a delta.
    const std::string before = ItemsOf(early);
    hold_batches_ = true;
    Stock(shop, "a", value);
    Mirror late = Follow();
    Pass(seconds(5));
    EXPECT_EQ(shop.unacked_commits(), 1U);
    EXPECT_EQ(ItemsOf(early), before);
    EXPECT_EQ(ItemsOf(late), before);
    hold_batches_ = false;
    Ok(shop.WaitAcked(kPatience));
    EXPECT_EQ(StoredItems(disk_), absl::StrCat("a=", value));
    EXPECT_TRUE(Shows(early, absl::StrCat("a=", value)));
    EXPECT_TRUE(Shows(late, absl::StrCat("a=", value)));
  }
}

TEST_F(Durable, CommitsOfManyTopicsShareASyncAndHoldUpNoOtherTopic) {
  std::vector<Publisher> shops;
  for (const char* topic : {"a", "b", "c"}) {
    Stock(shops.emplace_back(OpenShop(bus_, {.durable = true}, topic)), "x", 0);
    Ok(shops.back().WaitAcked(kPatience));
  }
  const size_t before = disk_.commits;
  hold_batches_ = true;
  for (int value = 1; value <= 50; ++value) {
    for (Publisher& shop : shops) Stock(shop, "x", value);
    Pass(std::chrono::milliseconds(5));
  }
  Publisher plain = OpenShop(bus_, {}, "plain");
  Stock(plain, "y", 1);
  Ok(plain.WaitAcked(kPatience));
  hold_batches_ = false;
  for (Publisher& shop : shops) Ok(shop.WaitAcked(kPatience));
  EXPECT_EQ(disk_.commits - before, 2U);
  EXPECT_EQ(StoredItems(disk_, "c"), "x=50");
  EXPECT_EQ(StoredItems(disk_, "plain"), "not stored");
}

TEST_F(Durable, ABrokerWithNoStorageRefuses) {
  has_storage_ = false;
  Restart();
  Publisher shop = Must(bus_.Publish<shop::Item>(kShop, {.durable = true}));
  EXPECT_TRUE(Fails(shop.WaitLive(kPatience), StatusCode::kFailedPrecondition, "no storage"));
}

TEST_F(Durable, ARestartedPublisherContinuesWithTheSameIds) {
  StoreTwo();
  Mirror mirror = Follow();
  ASSERT_TRUE(Shows(mirror, "a=1 b=2"));
  const EntityId id = mirror.Collection<shop::Item>().Find("b")->Id();
  Restart();
  Publisher shop = OpenShop(bus_);
  EXPECT_EQ(shop.Collection<shop::Item>().Find("b")->Id(), id);
  Stock(shop, "c", 3);
  EXPECT_TRUE(Shows(mirror, "a=1 b=2 c=3"));
  EXPECT_EQ(mirror.last_commit().number, 3U);
}

TEST_F(Durable, APublisherThatOutlivesTheBrokerSendsWhatWasNotStored) {
  Publisher shop = OpenShop(bus_);
  Stock(shop, "a", 1);
  Ok(shop.WaitAcked(kPatience));
  hold_batches_ = true;
  Stock(shop, "b", 2);
  Pass(seconds(1));
  Restart();
  hold_batches_ = false;
  EXPECT_EQ(StoredItems(disk_), "a=1");
  Ok(shop.WaitAcked(kPatience));
  EXPECT_EQ(StoredItems(disk_), "a=1 b=2");
}

TEST_F(Durable, ASubscriberNeverTakesATopicThatIsLoadingForAbsent) {
  StoreTwo();
  Restart();
  hold_batches_ = true;
  Mirror mirror = Follow();
  Pass(seconds(2));
  EXPECT_EQ(mirror.state(), MirrorState::kConnecting);
  hold_batches_ = false;
  EXPECT_TRUE(Shows(mirror, "a=1 b=2"));
}

TEST_F(Durable, ATakeoverWaitsForCommitsThatAreBeingStored) {
  Publisher first = OpenShop(bus_);
  Stock(first, "a", 1);
  Ok(first.WaitAcked(kPatience));
  hold_batches_ = true;
  for (const char* name : {"b", "c"}) {
    Stock(first, name, 2);
    Pass(seconds(1));
  }
  Publisher second =
      Must(Connect().Publish<shop::Item>(kShop, {.if_taken = IfTaken::kReplace, .durable = true}));
  Pass(seconds(1));
  EXPECT_EQ(second.state(), PublisherState::kConnecting);
  hold_batches_ = false;
  Ok(second.WaitLive(kPatience));
  Stock(second, "d", 3);
  Ok(second.WaitAcked(kPatience));
  EXPECT_EQ(StoredItems(disk_), "a=1 b=2 c=2 d=3");
}

TEST_F(Durable, AStateThatDoesNotDescendIsRefusedUnlessItOverwrites) {
  StoreTwo();
  Mirror mirror = Follow();
  Publisher fresh = OpenShop(bus_, {});
  Must(fresh.Collection<shop::Item>().Put({.name = "z", .value = 9}));
  fresh.Commit().IgnoreError();  // The refusal may arrive before this returns.
  EXPECT_TRUE(Fails(fresh.WaitAcked(kPatience), StatusCode::kFailedPrecondition, "descend"));
  EXPECT_TRUE(Shows(mirror, "a=1 b=2"));
  EXPECT_EQ(StoredItems(disk_), "a=1 b=2");

  Publisher replacing = OpenShop(bus_, {.overwrite = true});
  Stock(replacing, "z", 9);
  EXPECT_TRUE(Shows(mirror, "z=9"));
  EXPECT_EQ(StoredItems(disk_), "z=9");
}

TEST_F(Durable, ASupersededPublisherIsRefusedEvenAfterARestart) {
  Publisher old = OpenShop(bus_, {.durable = true, .overwrite = true});
  Stock(old, "a", 1);
  Ok(old.WaitAcked(kPatience));
  Cut(bus_, true);
  Stock(old, "a", 7);
  {
    Publisher next = OpenShop(Connect(), {.if_taken = IfTaken::kReplace, .durable = true});
    Stock(next, "b", 2);
    Ok(next.WaitAcked(kPatience));
  }
  Restart();
  Cut(bus_, false);
  EXPECT_TRUE(Fails(old.WaitAcked(kPatience), StatusCode::kFailedPrecondition, "descend"));
  EXPECT_EQ(StoredItems(disk_), "a=1 b=2");
}

TEST_F(Durable, ATopicThatWasOnlyInMemoryCanBecomeDurable) {
  Mirror mirror = Follow();
  {
    Publisher plain = OpenShop(bus_, {});
    Stock(plain, "a", 1);
    ASSERT_TRUE(Shows(mirror, "a=1"));
  }
  Publisher shop = OpenShop(bus_);
  Stock(shop, "b", 2);
  EXPECT_TRUE(Shows(mirror, "a=1 b=2"));
  EXPECT_EQ(StoredItems(disk_), "a=1 b=2");
}

TEST_F(Durable, ACompatibleSchemaKeepsTheDataAndSoDoesRollingItBack) {
  StoreTwo();
  {
    Publisher newer = PublishAs("name:string (key); value:long; note:string; price:long = 5;");
    Ok(newer.WaitLive(kPatience));
    const int64_t price = 8;
    detail::Record record;
    record.Set(0, detail::Bytes(reinterpret_cast<const uint8_t*>("c"), 1));
    record.Set(3, detail::Bytes(reinterpret_cast<const uint8_t*>(&price), sizeof price));
    Must(dynamic::Writer(newer, 0).Put(record, {}));
    Ok(newer.Commit());
    Ok(newer.WaitAcked(kPatience));
  }
  EXPECT_EQ(StoredItems(disk_), "a=1,5 b=2,5 c=0,8");
  Restart();
  Publisher older = OpenShop(bus_);
  Stock(older, "c", 3);
  Ok(older.WaitAcked(kPatience));
  EXPECT_EQ(StoredItems(disk_), "a=1,5 b=2,5 c=3,8");
}

TEST_F(Durable, AnIncompatibleSchemaIsRefusedAndWritesNothing) {
  StoreTwo();
  Pass(seconds(1));  // That its publisher has left is stored too.
  const size_t commits = disk_.commits;
  Publisher changed = PublishAs("name:string (key); value:float; note:string;");
  EXPECT_THAT(Message(changed.WaitLive(kPatience)), testing::HasSubstr("value"));
  Mirror mirror = Follow();
  EXPECT_TRUE(Shows(mirror, "a=1 b=2"));
  EXPECT_EQ(disk_.commits, commits);
}

TEST_F(Durable, CompactionBoundsTheLogAndKeepsMirrorsOnDeltas) {
  compact_bytes_ = 2000;
  Restart();
  Publisher shop = OpenShop(bus_);
  Mirror mirror = Follow();
  for (int value = 0; value < 100; ++value) {
    Stock(shop, "a", value);
    ASSERT_TRUE(Shows(mirror, absl::StrCat("a=", value)));
    const std::vector<wire::Body> frames = Must(disk_.Read(kShop));
    size_t log_bytes = 0;
    for (const wire::Body& delta : std::span(frames).subspan(1)) log_bytes += delta.size();
    ASSERT_LE(log_bytes, compact_bytes_);
  }
  EXPECT_LT(Must(disk_.Read(kShop)).size(), 50U);
  EXPECT_EQ(StoredItems(disk_), "a=99");
  EXPECT_EQ(mirror.stats().baselines, 1U);
  EXPECT_EQ(mirror.stats().repairs, 0U);
}

TEST_F(Durable, AHistoryThatOverflowsEvenMergedIsStoredAsAStateOfManyFrames) {
  constexpr int kPassing = 1000;
  options_.history_bytes = 1;
  Restart();
  Publisher shop = OpenShop(bus_);
  auto& items = shop.Collection<shop::Item>();
  for (int i = 0; i < kPassing; ++i) Must(items.Put({.name = std::to_string(i)}));
  Stock(shop, "a", 0);
  Ok(shop.WaitAcked(kPatience));
  hold_batches_ = true;
  Stock(shop, "a", 1, 700'000);
  Pass(seconds(1));
  // The room for stamps goes by the entities that are left.
  for (int i = 0; i < kPassing; ++i) items.Remove(std::to_string(i));
  for (const char* name : {"b", "c", "d"}) {
    Stock(shop, name, 1, 700'000);
    Pass(seconds(1));
  }
  hold_batches_ = false;
  Ok(shop.WaitAcked(kPatience));
  EXPECT_EQ(StoredItems(disk_), "a=1 b=1 c=1 d=1");
  EXPECT_EQ(Must(wire::OpenFrame(Must(disk_.Read(kShop)).at(1))).kind, wire::FrameKind::kRanges);
}

TEST_F(Durable, UnstoredStampsThatDoNotFitAreMergedAndCostNoSnapshot) {
  options_.history_bytes = 1;
  Restart();
  Publisher shop = OpenShop(bus_);
  Stock(shop, "a", 0);
  Ok(shop.WaitAcked(kPatience));
  for (int round = 0; round < 2; ++round) {
    hold_batches_ = true;
    for (int count = 1; count <= 100; ++count) {
      Stock(shop, "a", count);
      Pass(4 * tick_);
    }
    hold_batches_ = false;
    Ok(shop.WaitAcked(kPatience));
    const wire::Frame last = Must(wire::OpenFrame(Must(disk_.Read(kShop)).back()));
    EXPECT_EQ(last.kind, wire::FrameKind::kDelta);
  }
  EXPECT_EQ(StoredItems(disk_), "a=100");
}

TEST_F(Durable, IdleTopicsAreUnloadedStillListedAndLoadedOnDemand) {
  options_.keep_abandoned = seconds(1);
  Restart();
  for (const char* topic : {"doc/1", "doc/2", "doc/3"}) StoreTwo(topic);
  Mirror open = Follow("doc/1");
  ASSERT_TRUE(Until([this] { return hub_->stats().loaded_topics == 1; }));
  const size_t reads = disk_.reads;
  Directory directory = Must(bus_.Watch("doc/"));
  Ok(directory.WaitListed(kPatience));
  ASSERT_EQ(directory.topics().size(), 3U);
  EXPECT_EQ(directory.topics()[2].name, "doc/3");
  EXPECT_EQ(directory.topics()[2].entities, 2U);
  EXPECT_EQ(disk_.reads, reads);
  Mirror reopened = Follow("doc/3");
  EXPECT_TRUE(Shows(reopened, "a=1 b=2"));
  EXPECT_EQ(hub_->stats().loaded_topics, 2U);
}

TEST_F(Durable, RemovalIsConfirmedOnlyOnceItIsStored) {
  StoreTwo();
  Restart();
  disk_.full_for = kShop;
  EXPECT_TRUE(Fails(bus_.RemoveTopic(kShop, kPatience), StatusCode::kResourceExhausted, "remove"));
  Mirror mirror = Follow();
  EXPECT_TRUE(Shows(mirror, "a=1 b=2"));
  disk_.full_for.clear();
  Ok(bus_.RemoveTopic(kShop, kPatience));
  EXPECT_EQ(StoredItems(disk_), "not stored");
  EXPECT_EQ(bus_.RemoveTopic(kShop, kPatience).code(), StatusCode::kNotFound);
  Publisher plain = OpenShop(bus_, {});
  Stock(plain, "z", 9);
  EXPECT_TRUE(Shows(mirror, "z=9"));
  EXPECT_EQ(StoredItems(disk_), "not stored");
}

TEST_F(Durable, AFailedWriteFailsItsPublisherAloneAndIsNeverShown) {
  StoreTwo();
  StoreTwo("other");
  Publisher shop = OpenShop(bus_);
  Publisher other = OpenShop(bus_, {.durable = true}, "other");
  Mirror mirror = Follow();
  for (Publisher* publisher : {&shop, &other}) {
    Stock(*publisher, "a", 3);
    Ok(publisher->WaitAcked(kPatience));
  }
  disk_.full_for = kShop;
  Stock(shop, "c", 3);
  Stock(other, "c", 3);
  EXPECT_TRUE(Fails(shop.WaitAcked(kPatience), StatusCode::kResourceExhausted, "disk is full"));
  Ok(other.WaitAcked(kPatience));
  EXPECT_TRUE(Fails(hub_->health(), StatusCode::kResourceExhausted, "cannot store topic \"shop\""));
  Pass(seconds(1));
  EXPECT_TRUE(Shows(mirror, "a=3 b=2"));

  disk_.full_for.clear();
  Publisher again = OpenShop(bus_);
  Stock(again, "d", 4);
  EXPECT_TRUE(Shows(mirror, "a=3 b=2 d=4"));
  EXPECT_TRUE(hub_->health().ok());
}

TEST_F(Durable, ADamagedTopicIsAnErrorForEveryoneUntilItIsReplaced) {
  StoreTwo();
  StoreTwo("other");
  storage::TopicRecord record = Must(disk_.List()).topics[1];
  ++record.digest;
  Ok(disk_.Commit(std::vector<storage::Write>{{storage::Write::Kind::kAppend, record}}));
  Restart();
  Publisher shop = Must(bus_.Publish<shop::Item>(kShop, {.durable = true}));
  for (int attempt = 0; attempt < 2; ++attempt) {
    Mirror mirror = Follow();
    EXPECT_TRUE(Fails(mirror.WaitVerified(kPatience), StatusCode::kDataLoss, "damaged"));
  }
  EXPECT_TRUE(Fails(shop.WaitLive(kPatience), StatusCode::kDataLoss, "damaged"));
  EXPECT_EQ(hub_->health().code(), StatusCode::kDataLoss);
  Mirror other = Follow("other");
  EXPECT_TRUE(Shows(other, "a=1 b=2"));

  Publisher restored = OpenShop(bus_, {.durable = true, .overwrite = true});
  Stock(restored, "z", 9);
  Ok(restored.WaitAcked(kPatience));
  Mirror mirror = Follow();
  EXPECT_TRUE(Shows(mirror, "z=9"));
  EXPECT_TRUE(hub_->health().ok());
}

// With MIRRORBUS_NEW_FIXTURE=PATH it keeps its file, as the fixture of a new format.
TEST_F(Durable, StoresWhatTheFixturesHold) {
  {
    const Service service = Must(bus_.Serve("docs/"));
    Publisher shop = OpenShop(bus_, {.durable = true, .authority = true});
    for (const auto& [name, value] :
         {std::pair("apple", 1), {"plum", 7}, {"pear", -2}, {"apple", 3}}) {
      Stock(shop, name, value, 300);
      Ok(shop.WaitAcked(kPatience));
    }
    Must(shop.Collection<shop::Item>().Put({.name = "pear", .value = -2}, PrivateCell(4)));
    shop.Collection<shop::Item>().Remove("plum");
    Ok(shop.Commit());
    Ok(shop.WaitAcked(kPatience));
  }
  EXPECT_EQ(StoredItems(disk_), "apple=3 pear=-2");
  if (const char* path = std::getenv("MIRRORBUS_NEW_FIXTURE")) {
    disk_.real.reset();
    std::filesystem::copy_file(folder_.Path("mirrorbus.db"), path);
  }
}

}  // namespace
}  // namespace mirrorbus::test
