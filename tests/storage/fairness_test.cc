// A topic's heavy work runs in steps that the hub does not wait for. These tests hold each step
// back, and have a quiet topic served before they let it run.
#include <numeric>

#include "absl/strings/str_cat.h"
#include "tests/storage/rig.h"
#include "tests/support/loopback.h"
#include "tests/support/row_memory.h"

namespace mirrorbus::test {
namespace {

constexpr size_t kHeavyInTests = 256;
constexpr int kManyItems = 300;

// Odd items are in cell 1, and even ones in cell 2.
void StockMany(Publisher& shop, int64_t value, int count = kManyItems) {
  for (int i = 0; i < count; ++i)
    Must(shop.Collection<shop::Item>().Put({.name = absl::StrCat(i), .value = value}, 2 - i % 2));
  Ok(shop.Commit());
}

bool HoldsMany(Mirror& mirror, size_t count, int64_t value) {
  const auto& items = mirror.Collection<shop::Item>();
  if (mirror.state() != MirrorState::kVerified || items.size() != count) return false;
  for (const auto item : items) {
    if (item.value() != value) return false;
  }
  return true;
}

SubscribeOptions ViewOf(Cell first, size_t cells) {
  SubscribeOptions options{.view = std::vector<Cell>(cells)};
  std::iota(options.view->begin(), options.view->end(), first);
  return options;
}

class Fairness : public Rig {
 protected:
  Fairness() {
    heavy_work_ = kHeavyInTests;
    Restart();
    quiet_.emplace(OpenShop(Connect(), {.durable = true}, "quiet"));
    quiet_map_.emplace(Must(Connect().Subscribe<>("quiet map", {.maps = true})));
    ServeTheQuiet();
  }
  void TearDown() override {
    EXPECT_EQ(hub_->stats().heavy.waits, 0U);
    EXPECT_EQ(hub_->stats().divergences, 0U);
    hold_heavy_ = false;
  }

  void ServeTheQuiet() {
    Stock(*quiet_, "count", ++count_);
    Ok(quiet_->WaitAcked(kPatience));
    Ok(Must(quiet_map_->Map("map")).Increment("count"));
    Ok(quiet_map_->WaitSettled(kPatience));
  }

  struct Held {
    int tasks = 0;
    int batches = 0;
  };
  // Lets one task or lengthy batch run at a time, until `done`.
  Held HoldEachStep(const std::function<bool()>& done,
                    const std::function<void()>& meanwhile = {}) {
    Held held;
    hold_heavy_ = true;
    const auto holding = [this] { return executor_.waiting() != 0 || !lengthy_.empty(); };
    while (Until([&] { return holding() || done(); }) && holding()) {
      ServeTheQuiet();
      if (meanwhile) meanwhile();
      if (executor_.waiting() != 0) {
        executor_.Run();
        ++held.tasks;
      } else {
        RunLengthyBatch();
        ++held.batches;
      }
    }
    hold_heavy_ = false;
    EXPECT_TRUE(done());
    return held;
  }

  Publisher FullShop(bool durable) {
    Publisher shop = OpenShop(bus_, {.durable = durable});
    StockMany(shop, 1);
    Ok(shop.WaitAcked(kPatience));
    return shop;
  }
  Mirror Joined(const SubscribeOptions& options = {}) {
    Mirror mirror = Follow(kShop, options);
    Ok(mirror.WaitVerified(kPatience));
    return mirror;
  }
  // They share a bus, and view the cells from 1 on.
  std::vector<Mirror> JoinedCrowd(size_t viewers, size_t cells) {
    Bus& bus = Connect();
    std::vector<Mirror> crowd;
    while (crowd.size() < viewers)
      crowd.push_back(Must(bus.Subscribe<shop::Item>(kShop, ViewOf(1, cells))));
    for (Mirror& viewer : crowd) Ok(viewer.WaitVerified(kPatience));
    return crowd;
  }

  Bus& bus_ = Connect();
  std::optional<Publisher> quiet_;
  std::optional<Mirror> quiet_map_;
  int64_t count_ = 0;
};

TEST_F(Fairness, ALargeCommitIsAppliedIndexedAndEncodedAsideAndShownWhole) {
  Publisher shop = FullShop(false);
  Mirror mirror = Joined();
  Mirror viewer = Joined({.view = {{1}}});
  StockMany(shop, 2);
  const Held held = HoldEachStep(
      [&] { return HoldsMany(mirror, kManyItems, 2) && HoldsMany(viewer, kManyItems / 2, 2); },
      [&] {
        EXPECT_TRUE(HoldsMany(mirror, kManyItems, 1));
        EXPECT_TRUE(HoldsMany(viewer, kManyItems / 2, 1));
      });
  EXPECT_EQ(held.tasks, 3);
}

TEST_F(Fairness, RemovingManyEntitiesOfADurableTopicIsAppliedTwiceAside) {
  Publisher shop = FullShop(true);
  for (int i = 0; i < kManyItems; ++i) shop.Collection<shop::Item>().Remove(absl::StrCat(i));
  Ok(shop.Commit());
  EXPECT_EQ(HoldEachStep([&] { return shop.unacked_commits() == 0; }).tasks, 3);
  EXPECT_EQ(StoredItems(disk_), "");
}

TEST_F(Fairness, SubscribersComeGoAndChangeTheirViewsDuringAStep) {
  Publisher shop = FullShop(false);
  Mirror moving = Joined({.view = {{1}}});
  std::optional<Mirror> leaving = Joined({.view = {{1}}});
  std::vector<Mirror> joining;
  StockMany(shop, 2);
  HoldEachStep([&] { return HoldsMany(moving, kManyItems, 2); },
               [&] {
                 if (joining.size() < 3) joining.push_back(Follow(kShop, {.view = {{2}}}));
                 Ok(moving.SetView({1, 2}));
                 leaving.reset();
                 Pass(std::chrono::milliseconds(50));
               });
  for (Mirror& mirror : joining)
    EXPECT_TRUE(Until([&] { return HoldsMany(mirror, kManyItems / 2, 2); }));
}

TEST_F(Fairness, AViewThatChangesDuringEachStepGetsFramesAndHoldsUpNoCommit) {
  Publisher shop = FullShop(false);
  Mirror moving = Joined({.view = {{3}}});
  Ok(moving.SetView({1, 2}));
  Cell empty_cell = 3;
  const auto served = [&] { return moving.Collection<shop::Item>().Find("last").has_value(); };
  HoldEachStep([&] { return served(); },
               [&] {
                 if (empty_cell == 3) {
                   Must(shop.Collection<shop::Item>().Put({.name = "last"}, 1));
                   Ok(shop.Commit());
                 }
                 if (++empty_cell < 20) Ok(moving.SetView({1, 2, empty_cell}));
                 Pass(std::chrono::milliseconds(50));
               });
  EXPECT_LT(empty_cell, 10U);
}

TEST_F(Fairness, ViewersThatCameBeforeTheFirstCommitAreServedAFewAtEachTurn) {
  constexpr Cell kViewers = 20;
  Publisher shop = OpenShop(bus_, {.authority = true});
  Bus& crowd = Connect();
  std::vector<Mirror> viewers;
  while (viewers.size() < kViewers)
    viewers.push_back(Must(crowd.Subscribe<shop::Item>(kShop, ViewOf(1, kHeavyInTests))));
  Pass(std::chrono::milliseconds(100));
  Stock(shop, "a", 1);
  std::set<size_t> seen;
  EXPECT_TRUE(Until([&] {
    const size_t verified = std::ranges::count(viewers, MirrorState::kVerified, &Mirror::state);
    return *seen.insert(verified).first == kViewers;
  }));
  EXPECT_GE(seen.size(), kViewers / 2);
}

TEST_F(Fairness, WideViewsFollowACommitAFewAtEachTurnAndOthersHearNothing) {
  constexpr size_t kViewers = 20;
  Publisher shop = OpenShop(bus_, {});
  StockMany(shop, 1, 2);
  std::vector<Mirror> crowd = JoinedCrowd(kViewers, kHeavyInTests);
  Mirror elsewhere = Joined(ViewOf(3, kHeavyInTests));
  StockMany(shop, 2, 2);
  std::set<size_t> seen;
  EXPECT_TRUE(Until([&] {
    const auto served = [](Mirror& viewer) { return HoldsMany(viewer, 2, 2); };
    return *seen.insert(std::ranges::count_if(crowd, served)).first == kViewers;
  }));
  EXPECT_GE(seen.size(), kViewers / 2);
  Pass(2 * tick_);
  EXPECT_EQ(elsewhere.last_commit().number, 1U);
}

TEST_F(Fairness, WideViewsThatLagSkipCommitsAndShutOutNoNewcomer) {
  constexpr int64_t kCommits = 100;
  Publisher shop = OpenShop(bus_, {});
  Stock(shop, "0", 0);
  std::vector<Mirror> crowd = JoinedCrowd(20, kHeavyInTests);
  Mirror newcomer = Follow(kShop, ViewOf(1, kHeavyInTests));
  for (int64_t value = 1; value <= kCommits; ++value) {
    shop.Collection<shop::Item>().Remove(absl::StrCat(value - 1));
    Must(shop.Collection<shop::Item>().Put({.name = absl::StrCat(value), .value = value}, value));
    Ok(shop.Commit());
    Ok(crowd.front().SetView(*ViewOf(1, kHeavyInTests + value % 2).view));
    Pass(tick_);
  }
  EXPECT_EQ(newcomer.state(), MirrorState::kVerified);
  for (Mirror& viewer : crowd) {
    EXPECT_GT(viewer.last_commit().number, kCommits / 2);
    EXPECT_TRUE(Until([&] { return HoldsMany(viewer, 1, kCommits); }));
    EXPECT_EQ(viewer.stats().repairs, 0U);
  }
}

TEST_F(Fairness, TheSmallFramesOfWideViewsFillATurn) {
  heavy_work_ = 0;
  Restart();
  Publisher shop = OpenShop(bus_, {});
  StockMany(shop, 1, 2);
  std::vector<std::vector<Mirror>> crowds;
  while (crowds.size() < 3) crowds.push_back(JoinedCrowd(16, 4096));
  const uint64_t deferred = hub_->stats().deferred_flushes;
  StockMany(shop, 2, 2);
  EXPECT_TRUE(Until([&] { return HoldsMany(crowds.back().back(), 2, 2); }));
  EXPECT_GT(hub_->stats().deferred_flushes, deferred);
}

TEST_F(Fairness, ACommitsFramesGoToAFewSessionsAtEachTurn) {
  constexpr size_t kSessions = 60;
  Publisher shop = OpenShop(bus_, {});
  Stock(shop, "a", 1);
  std::vector<Mirror> mirrors;
  while (mirrors.size() < kSessions)
    mirrors.push_back(Must(Connect().Subscribe<shop::Item>(kShop)));
  for (Mirror& mirror : mirrors) Ok(mirror.WaitVerified(kPatience));
  std::string note(50'000, 0);
  // Each session's window has to open first.
  for (int value = 2; value < 30 && hub_->stats().deferred_flushes == 0; ++value) {
    std::ranges::generate(note, std::minstd_rand(value));
    Must(shop.Collection<shop::Item>().Put({.name = "a", .value = value, .note = note}));
    Ok(shop.Commit());
    for (Mirror& mirror : mirrors) ASSERT_TRUE(Until([&] { return HoldsMany(mirror, 1, value); }));
  }
  EXPECT_GT(hub_->stats().deferred_flushes, 0U);
}

TEST_F(Fairness, ACrowdHearsThatItsPublisherHasLeftAFewAtEachTurn) {
  constexpr size_t kViewers = 64;
  std::optional shop = OpenShop(bus_, {});
  Stock(*shop, "a", 1);
  const std::vector<Mirror> crowd = JoinedCrowd(kViewers, 1);
  shop.reset();
  std::set<size_t> seen;
  EXPECT_TRUE(Until([&] {
    return *seen.insert(std::ranges::count(crowd, false, &Mirror::has_publisher)).first == kViewers;
  }));
  EXPECT_GE(seen.size(), 5U);
}

TEST_F(Fairness, ALostSessionsChannelsCloseOverSeveralTurns) {
  options_.limits.channels = 3000;
  options_.limits.requests_per_second = 1'000'000;
  Restart();
  Publisher shop = OpenShop(bus_, {});
  Stock(shop, "a", 1);
  Bus& crowd = Connect();
  std::vector<Mirror> mirrors;
  while (mirrors.size() < options_.limits.channels)
    mirrors.push_back(Must(crowd.Subscribe<shop::Item>(kShop)));
  Ok(mirrors.back().WaitVerified(kPatience));
  Cut(crowd, true);
  tick_ = std::chrono::milliseconds(100);
  ASSERT_TRUE(Until([&] { return hub_->stats().closing_sessions == 1; }));
  ASSERT_TRUE(Until([&] { return hub_->stats().closing_sessions == 0; }));
  Directory directory = Must(bus_.Watch(kShop));
  Ok(directory.WaitListed(kPatience));
  EXPECT_EQ(directory.topics().at(0).subscribers, 0U);
}

TEST_F(Fairness, WhatAPublisherSentBeforeItLeftIsAppliedBeforeTheNextTakesOver) {
  std::optional shop = FullShop(false);
  hold_heavy_ = true;
  StockMany(*shop, 2);
  Pass(std::chrono::milliseconds(50));
  Stock(*shop, "last", 7);
  shop->Close(Duration::zero()).IgnoreError();
  Pass(std::chrono::milliseconds(50));
  Publisher next = Must(Connect().Publish<shop::Item>(kShop, {.take_over = true}));
  HoldEachStep([&] { return next.state() == PublisherState::kLive; });
  EXPECT_EQ(next.Collection<shop::Item>().Find("1").value().value(), 2);
  EXPECT_EQ(next.Collection<shop::Item>().Find("last").value().value(), 7);
}

TEST_F(Fairness, AStreamOfLargeCommitsShutsOutNoSubscriberOfTheSameBus) {
  Publisher shop = FullShop(false);
  Mirror mirror = Must(bus_.Subscribe<shop::Item>(kShop));
  Ok(mirror.WaitVerified(kPatience));
  int64_t value = 1;
  EXPECT_TRUE(Until([&] {
    StockMany(shop, ++value);
    return mirror.last_commit().number > 3 || value == 100;
  }));
  EXPECT_LT(value, 100);
  Ok(shop.WaitAcked(kPatience));
}

TEST_F(Fairness, TheCellIndexIsBuiltAside) {
  Publisher shop = FullShop(false);
  Mirror viewer = Follow(kShop, {.view = {{1}}});
  EXPECT_GE(HoldEachStep([&] { return HoldsMany(viewer, kManyItems / 2, 1); }).tasks, 1);
}

TEST_F(Fairness, RangeDigestsForARepairAreMadeAside) {
  Publisher shop = FullShop(false);
  Mirror mirror = Joined();
  *MemoryOf(mirror.Collection<shop::Item>().Find("7").value(),
            static_cast<size_t>(shop::mb::ItemField::value)) ^= 4;
  EXPECT_GE(HoldEachStep([&] { return HoldsMany(mirror, kManyItems, 1); }).tasks, 1);
}

TEST_F(Fairness, ASnapshotIsEncodedAsideAndStoredInABatchOfItsOwn) {
  Publisher shop = OpenShop(bus_);
  StockMany(shop, 1);
  const Held held = HoldEachStep([&] { return shop.unacked_commits() == 0; });
  EXPECT_EQ(held.tasks, 1);
  EXPECT_EQ(held.batches, 1);
}

TEST_F(Fairness, UnstoredStampsAreMergedAside) {
  constexpr int kItemsPerCommit = 30;  // No commit is heavy, but those that fill the history are.
  constexpr int64_t kLast = 50;
  options_.history_bytes = 8192;
  Restart();
  Publisher shop = OpenShop(bus_);
  StockMany(shop, 0, kItemsPerCommit);
  Ok(shop.WaitAcked(kPatience));
  Mirror mirror = Joined();
  hold_batches_ = true;
  const uint64_t steps = hub_->stats().heavy.steps;
  for (int64_t value = 1; value <= kLast; ++value) {
    StockMany(shop, value, kItemsPerCommit);
    Pass(4 * tick_);
  }
  EXPECT_GT(hub_->stats().heavy.steps, steps);
  hold_batches_ = false;
  EXPECT_TRUE(Until([&] { return HoldsMany(mirror, kItemsPerCommit, kLast); }));
  EXPECT_EQ(mirror.stats().repairs, 0U);
  EXPECT_EQ(Must(wire::OpenFrame(Must(disk_.Read(kShop)).back())).kind, wire::FrameKind::kDelta);
}

TEST_F(Fairness, CompactionHasABatchOfItsOwn) {
  Publisher shop = FullShop(true);
  Stock(shop, "large", 1, 2 * compact_bytes_);
  EXPECT_EQ(HoldEachStep([&] { return shop.unacked_commits() == 0; }).batches, 1);
  for (const wire::Body& frame : Must(disk_.Read(kShop)))
    EXPECT_NE(Must(wire::OpenFrame(frame)).kind, wire::FrameKind::kDelta);
}

TEST_F(Fairness, ALargeDeltaIsStoredInPartsThatLoad) {
  constexpr size_t kNoteBytes = 300'000;
  Publisher shop = OpenShop(bus_);
  for (int i = 0; i < 10; ++i) Stock(shop, absl::StrCat(i), i, kNoteBytes);
  Ok(shop.WaitAcked(kPatience));
  shop = OpenShop(Connect(), {.if_taken = IfTaken::kReplace, .durable = true});
  Ok(shop.Commit());  // A snapshot, with no delta after it.
  Ok(shop.WaitAcked(kPatience));
  const size_t frames = Must(disk_.Read(kShop)).size();
  std::string note(kNoteBytes, 0);
  std::minstd_rand random;
  for (int i = 0; i < 6; ++i) {
    std::ranges::generate(note, std::ref(random));
    Must(shop.Collection<shop::Item>().Put({.name = absl::StrCat(i), .value = 20, .note = note},
                                           i % 2));
  }
  shop.Collection<shop::Item>().Remove("9");
  Ok(shop.Commit());
  EXPECT_EQ(HoldEachStep([&] { return shop.unacked_commits() == 0; }).batches, 1);
  EXPECT_EQ(Must(disk_.Read(kShop)).size(), frames + 2);
  EXPECT_EQ(StoredItems(disk_), "0=20 1=20 2=20 3=20 4=20 5=20 6=6 7=7 8=8");
}

TEST_F(Fairness, ATopicIsFreedAsideAndLoadedInABatchOfItsOwn) {
  FullShop(true);
  const size_t loaded = hub_->stats().loaded_topics;
  EXPECT_EQ(HoldEachStep([&] { return hub_->stats().loaded_topics < loaded; }).tasks, 2);
  Mirror mirror = Follow();
  EXPECT_EQ(HoldEachStep([&] { return HoldsMany(mirror, kManyItems, 1); }).batches, 1);
}

TEST_F(Fairness, AMapThatGrowsLargeMovesToAHostOfItsOwnWhichClearsItAside) {
  Mirror room = Must(bus_.Subscribe<>("room", {.maps = true}));
  const SharedMap map = Must(room.Map("map"));
  int confirmed = 0;
  const auto count = [&](const Outcome& outcome) { confirmed += outcome.fate == Fate::kConfirmed; };
  for (int i = 0; i < kManyItems; ++i) {
    Ok(map.Increment(absl::StrCat(i), 1, count));
    Ok(map.Increment("all", 1, count));
    if (i % 10 == 0) Pass(tick_);
  }
  Ok(room.WaitSettled(kPatience));
  EXPECT_EQ(confirmed, 2 * kManyItems);
  EXPECT_EQ(map.Get("all"), MapValue(int64_t{kManyItems}));

  hold_heavy_ = true;
  Ok(map.Clear(count));
  Pass(std::chrono::milliseconds(100));
  const uint64_t steps = hub_->stats().heavy.steps;
  ASSERT_EQ(executor_.waiting(), 1U);
  executor_.Run();  // The host's poll, which the topic's own steps then follow.
  HoldEachStep([&] { return room.pending_mutations() == 0; });
  EXPECT_GE(hub_->stats().heavy.steps, steps + 3);
  EXPECT_EQ(confirmed, 2 * kManyItems + 1);
  EXPECT_EQ(map.size(), 0U);
}

TEST_F(Fairness, ViewersJoinAndLeaveAFewAtEachTurn) {
  constexpr Cell kViewers = 20;
  Publisher shop = OpenShop(bus_, {.authority = true, .auto_commit = true});
  size_t viewed = 0;
  shop.OnViewed([&](Cell, bool gained) { viewed += gained ? 1 : -1; });
  // How many cells are viewed after each turn of the hub that changes that.
  const auto turns_until = [&](size_t cells) {
    std::set<size_t> seen;
    EXPECT_TRUE(Until([&] { return *seen.insert(viewed).first == cells; }));
    return seen.size();
  };
  Bus& crowd = Connect();
  std::vector<Mirror> viewers;
  for (Cell i = 0; i < kViewers; ++i) {
    viewers.push_back(
        Must(crowd.Subscribe<shop::Item>(kShop, ViewOf(1 + i * kHeavyInTests, kHeavyInTests))));
  }
  EXPECT_GE(turns_until(kViewers * kHeavyInTests), kViewers / 2);
  Cut(crowd, true);
  EXPECT_GE(turns_until(0), kViewers / 2);
}

// Past 57,344 keys an index is split into many hash tables, each of which grows alone.
TEST_F(Fairness, ALargeKeyIndexFindsEveryKeyAndNoRemovedOne) {
  constexpr int kKeys = 58'000;
  Publisher shop = OpenShop(bus_, {});
  auto& items = shop.Collection<shop::Item>();
  for (int i = 0; i < kKeys; ++i) Must(items.Put({.name = absl::StrCat(i), .value = i}));
  for (int i = 0; i < kKeys; i += 7) ASSERT_TRUE(items.Remove(absl::StrCat(i)));
  for (int i = 0; i < kKeys; ++i) {
    const auto item = items.Find(absl::StrCat(i));
    ASSERT_EQ(item ? item->value() : -1, i % 7 == 0 ? -1 : i);
  }
  shop.Abandon();
  EXPECT_FALSE(items.Find("1").has_value());
}

TEST_F(Fairness, AListingOfManyTopicsTakesSeveralTurnsAndMissesNoChange) {
  constexpr size_t kTopics = 3 * broker::TopicScan::kRowsPerSlice;
  std::vector<storage::Write> writes;
  for (size_t i = 0; i < kTopics; ++i)
    writes.push_back(
        WriteOf(storage::Write::Kind::kReplace, absl::StrCat("many/", 10000 + i), 1, {}));
  Ok(disk_.Commit(writes));
  Restart();
  Bus& bus = Connect();
  Publisher first = OpenShop(bus, {}, "many/0");
  Directory directory = Must(bus.Watch("many/"));
  Directory small = Must(bus.Watch("quiet"));
  // Polls let no time pass, so the hub answers what it can, and has no turn of its own.
  for (int i = 0; i < 100; ++i) bus.Poll();
  Ok(small.WaitListed(Duration::zero()));
  EXPECT_FALSE(directory.WaitListed(Duration::zero()).ok());
  Stock(first, "a", 1);
  Ok(directory.WaitListed(kPatience));
  EXPECT_TRUE(Until([&] {
    const std::vector<TopicInfo> topics = directory.topics();
    return topics.size() == kTopics + 1 && topics.front().entities == 1;
  }));
}

// With the broker's own threads, for the sanitizers to watch.
TEST(FairnessWithThreads, HeavyCommitsReachMirrorsAndViewsAndOutlastARestart) {
  constexpr int kItems = sync::kHeavyWork / wire::kWorkPerWholeEntity + 2;
  const ScratchFolder folder;
  BrokerOptions options;
  options.listen = {FreeEndpoint()};
  options.data = folder.path();
  options.client_timeout = kPatience;
  std::optional broker = Must(Broker::Start(options));
  Bus bus = Must(Bus::ViaBroker(options.listen[0], {.timeout = kPatience}));
  {
    Publisher shop = OpenShop(bus);
    Stock(shop, "0", 1);
    Mirror viewer = Must(bus.Subscribe<shop::Item>(kShop, {.view = {{1}}}));
    Ok(viewer.WaitVerified(kPatience));
    StockMany(shop, 2, kItems);
    Mirror mirror = Must(bus.Subscribe<shop::Item>(kShop));
    Ok(shop.WaitAcked(kPatience));
    for (Mirror* each : {&viewer, &mirror}) Ok(each->WaitVerified(2, kPatience));
    EXPECT_TRUE(HoldsMany(viewer, kItems / 2, 2));
    EXPECT_TRUE(HoldsMany(mirror, kItems, 2));
  }
  broker.reset();
  options.listen = {FreeEndpoint()};
  broker = Must(Broker::Start(options));
  bus = Must(Bus::ViaBroker(options.listen[0], {.timeout = kPatience}));
  Mirror mirror = Must(bus.Subscribe<shop::Item>(kShop));
  Ok(mirror.WaitVerified(kPatience));
  EXPECT_TRUE(HoldsMany(mirror, kItems, 2));
}

}  // namespace
}  // namespace mirrorbus::test
