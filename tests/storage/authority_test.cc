// Who is a topic's authority: the broker for shared maps, or an application that serves or admits.
#include <deque>
#include <map>

#include "brokers/topic/subscribers/writer_pacing.h"
#include "tests/storage/rig.h"

namespace mirrorbus::test {
namespace {

using std::chrono::seconds;

class Hosting : public Rig {
 protected:
  Mirror JoinMaps(std::string_view topic = kShop) {
    return Must(Connect().Subscribe<>(topic, {.maps = true}));
  }
  static void Add(Mirror& mirror) { Ok(Must(mirror.Map("m")).Increment("n")); }
  // Once nothing is pending.
  testing::AssertionResult Counts(Mirror& mirror, int64_t count) {
    if (Until([&] {
          return mirror.state() == MirrorState::kVerified && mirror.pending_mutations() == 0 &&
                 Must(mirror.Map("m")).Get("n").value_or(int64_t{0}) == MapValue(count);
        })) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << ToString(mirror.state()) << " with " << mirror.pending_mutations()
           << " pending: " << mirror.status();
  }
  // It vetoes every change, once `vetoing` is set.
  Publisher Application(Bus& bus, std::string_view topic = kShop) {
    Publisher application =
        Must(bus.Publish<>(topic, {.authority = true, .maps = true, .auto_commit = true}));
    application.AddMapVeto([this](const MapChange&) {
      return vetoing_ ? absl::PermissionDeniedError("no") : absl::OkStatus();
    });
    return application;
  }
  bool IsStored(const std::string& topic) { return StoredItems(disk_, topic) != "not stored"; }

  bool vetoing_ = false;
};

TEST_F(Hosting, AWriteIsConfirmedOnlyOnceStoredAndCountsOnceAcrossACrash) {
  Mirror mirror = JoinMaps();
  Add(mirror);
  ASSERT_TRUE(Counts(mirror, 1));
  hold_batches_ = true;
  Add(mirror);
  Pass(seconds(2));
  EXPECT_EQ(mirror.pending_mutations(), 1U);
  Restart();
  hold_batches_ = false;
  EXPECT_TRUE(Counts(mirror, 2));
  Restart();
  Mirror other = JoinMaps();
  EXPECT_TRUE(Counts(other, 2));
}

TEST_F(Hosting, ACrowdOfWritersHearsOfOthersWritesLaterThanAReaderDoes) {
  Mirror reader = JoinMaps();
  std::deque<Mirror> writers;
  while (writers.size() < 40) writers.push_back(JoinMaps());
  Pass(seconds(1));
  tick_ = std::chrono::microseconds(500);
  for (Mirror& writer : writers) Add(writer);
  ASSERT_TRUE(Counts(writers.back(), 40));
  Add(writers.front());
  ASSERT_TRUE(Counts(writers.front(), 41));
  ASSERT_TRUE(Counts(reader, 41));
  const SharedMap held = Must(writers.back().Map("m"));
  EXPECT_EQ(held.Get("n"), MapValue(40));
  Pass(broker::WriterPacing::kLongestHold);
  EXPECT_EQ(held.Get("n"), MapValue(41));
}

TEST_F(Hosting, WorksInMemoryWithNoStorage) {
  has_storage_ = false;
  Restart();
  {
    Mirror mirror = JoinMaps();
    Add(mirror);
    ASSERT_TRUE(Counts(mirror, 1));
  }
  Pass(seconds(120));
  Mirror later = JoinMaps();
  Add(later);
  EXPECT_TRUE(Counts(later, 2));
  EXPECT_EQ(disk_.commits, 0U);
}

TEST_F(Hosting, IdleMapsAreUnloadedAndThoseWithNoKeysLeaveNothing) {
  {
    Mirror written = JoinMaps();
    Mirror read = JoinMaps("typo");
    Add(written);
    ASSERT_TRUE(Counts(written, 1));
    ASSERT_TRUE(Counts(read, 0));
    Mirror emptied = JoinMaps("emptied");
    Add(emptied);
    Ok(Must(emptied.Map("m")).Remove("n"));
    ASSERT_TRUE(Counts(emptied, 0));
  }
  ASSERT_TRUE(Until([this] { return hub_->stats().loaded_topics == 0; }));
  EXPECT_FALSE(IsStored("typo"));
  EXPECT_FALSE(IsStored("emptied"));
  Mirror again = JoinMaps();
  Add(again);
  EXPECT_TRUE(Counts(again, 2));
}

TEST_F(Hosting, AnEmptyTopicOutlastsVanishedClientsOnlyWhileItRemembersThem) {
  options_.remember = seconds(150);
  for (const bool restart : {false, true}) {
    Restart();
    Bus& bus = Connect();
    Mirror read = Must(bus.Subscribe<>("typo", {.maps = true}));
    Mirror emptied = Must(bus.Subscribe<>("emptied", {.maps = true}));
    Add(emptied);
    Ok(Must(emptied.Map("m")).Remove("n"));
    ASSERT_TRUE(Counts(read, 0) && Counts(emptied, 0));
    Cut(bus, true);
    ASSERT_TRUE(Until([this] { return hub_->stats().loaded_topics == 0; }));
    if (restart) Restart();
    Pass(seconds(60));
    // The reader's first write may have been on its way.
    EXPECT_TRUE(IsStored("typo") && IsStored("emptied"));
    Pass(seconds(130));
    EXPECT_FALSE(IsStored("typo") || IsStored("emptied"));
  }
}

TEST_F(Hosting, WritesWaitOutAFullDisk) {
  Mirror mirror = JoinMaps();
  Add(mirror);
  ASSERT_TRUE(Counts(mirror, 1));
  disk_.full_for = kShop;
  Add(mirror);
  EXPECT_THAT(Message(mirror.WaitSettled(seconds(5))), testing::HasSubstr("disk is full"));
  disk_.full_for.clear();
  EXPECT_TRUE(Counts(mirror, 2));
}

TEST_F(Hosting, RemovingAHostedTopicEmptiesItsMaps) {
  Mirror mirror = JoinMaps();
  Add(mirror);
  ASSERT_TRUE(Counts(mirror, 1));
  Ok(Connect().RemoveTopic(kShop, kPatience));
  EXPECT_TRUE(Counts(mirror, 0));
  Add(mirror);
  EXPECT_TRUE(Counts(mirror, 1));
}

TEST_F(Hosting, AnApplicationTakesOverAndThenWritesWaitForItEvenAcrossARestart) {
  for (const bool stored : {true, false}) {
    has_storage_ = stored;
    vetoing_ = false;
    Restart();
    Mirror mirror = JoinMaps();
    Add(mirror);
    ASSERT_TRUE(Counts(mirror, 1));
    Bus& bus = Connect();
    Publisher application = Application(bus);
    Ok(application.WaitLive(kPatience));
    Add(mirror);
    ASSERT_TRUE(Counts(mirror, 2));

    Cut(bus, true);
    vetoing_ = true;
    Restart();
    Pass(seconds(5));
    Add(mirror);
    Pass(seconds(20));
    EXPECT_EQ(mirror.pending_mutations(), 1U);
    Cut(bus, false);
    EXPECT_TRUE(Counts(mirror, 2));
  }
}

TEST_F(Hosting, AnAuthorityThatGivesUpBeforeItsFirstCommitLeavesNoClaim) {
  Mirror mirror = JoinMaps();
  Add(mirror);
  ASSERT_TRUE(Counts(mirror, 1));
  OpenShop(Connect(), {.durable = true, .authority = true, .admit = true});
  Pass(seconds(1));
  Restart();
  Mirror later = JoinMaps();
  Add(later);
  EXPECT_TRUE(Counts(later, 2));
}

TEST_F(Hosting, WritersThatStartOutOfStepComeToShareEverySync) {
  constexpr int kRounds = 20;
  std::list<Mirror> mirrors;
  for (int i = 0; i < 4; ++i) ASSERT_TRUE(Counts(mirrors.emplace_back(JoinMaps()), 0));
  tick_ = std::chrono::microseconds(100);
  const size_t before = disk_.commits;
  std::function<void(Mirror&, int)> write = [&write](Mirror& mirror, int left) {
    if (left == 0) return;
    Ok(Must(mirror.Map("m")).Increment("n", 1, [&, left](const Outcome&) {
      write(mirror, left - 1);
    }));
  };
  for (Mirror& mirror : mirrors) {
    write(mirror, kRounds);
    Pass(tick_);
  }
  for (Mirror& mirror : mirrors) ASSERT_TRUE(Counts(mirror, 4 * kRounds));
  EXPECT_LE(disk_.commits - before, kRounds + 5U);
}

TEST_F(Hosting, AskingForMapsFirstNeitherStoresNorTakesAPlainPublishersTopic) {
  Mirror maps = JoinMaps();
  ASSERT_TRUE(Counts(maps, 0));
  Bus& bus = Connect();
  Publisher plain = OpenShop(bus, {});
  Stock(plain, "a", 1);
  Ok(plain.WaitAcked(kPatience));
  EXPECT_FALSE(IsStored(kShop));
  Cut(bus, true);
  Pass(seconds(20));
  Cut(bus, false);
  Stock(plain, "a", 2);
  Mirror mirror = Follow();
  EXPECT_TRUE(Shows(mirror, "a=2"));
}

TEST_F(Hosting, AServerKeepsOnlyOpenDocumentsInMemory) {
  std::optional<Mirror> early = JoinMaps("doc/early");
  ASSERT_TRUE(Counts(*early, 0));
  Bus& bus = Connect();
  std::map<std::string, Publisher> open;
  Service service = Must(bus.Serve("doc/"));
  service.OnDemand([&](const std::string& topic, bool wanted) {
    if (wanted) {
      EXPECT_TRUE(open.emplace(topic, Application(bus, topic)).second);
    } else {
      EXPECT_EQ(open.erase(topic), 1U);
    }
  });
  ASSERT_TRUE(Until([&] { return open.contains("doc/early"); }));
  early.reset();
  for (const int64_t count : {1, 2}) {
    std::optional<Mirror> first = JoinMaps("doc/1");
    std::optional<Mirror> second = JoinMaps("doc/1");
    Mirror elsewhere = Follow("docs");
    Add(*first);
    ASSERT_TRUE(Counts(*second, count));
    first.reset();
    Pass(seconds(1));
    EXPECT_EQ(open.size(), 1U);
    second.reset();
    EXPECT_TRUE(Until([&] { return open.empty() && hub_->stats().loaded_topics == 1; }));
  }
}

TEST_F(Hosting, AServedPrefixStaysClaimedUntilItIsReleased) {
  Bus& bus = Connect();
  {
    Service service = Must(bus.Serve("doc/"));
    Ok(service.WaitLive(kPatience));
    EXPECT_EQ(bus.RemoveTopic("doc/*", kPatience).code(), absl::StatusCode::kFailedPrecondition);
  }
  Pass(seconds(1));
  Restart();
  Mirror mirror = JoinMaps("doc/new");
  Add(mirror);
  Pass(seconds(10));
  EXPECT_EQ(mirror.pending_mutations(), 1U);
  Ok(bus.RemoveTopic("doc/*", kPatience));
  EXPECT_TRUE(Counts(mirror, 1));
}

TEST_F(Hosting, AStoredTopicAdmitsNobodyWhileItsAuthorityIsDown) {
  const auto open = [this] {
    auto shop = std::make_unique<Publisher>(Must(Connect().Publish<shop::Item>(
        kShop, {.durable = true, .authority = true, .auto_commit = true, .admit = true})));
    shop->OnApplicant([shop = shop.get()](const Applicant& applicant) {
      Ok(applicant.credential == "friend" ? shop->Admit(applicant.ticket)
                                          : shop->Refuse(applicant.ticket, "not a friend"));
    });
    Ok(shop->WaitLive(kPatience));
    return shop;
  };
  Mirror early = Follow();
  Pass(seconds(1));
  {
    const auto shop = open();
    Stock(*shop, "a", 1);
    Ok(shop->WaitAcked(kPatience));
    ASSERT_TRUE(Until([&] { return early.state() == MirrorState::kPaused; }));
    EXPECT_EQ(ItemsOf(early), "");
  }
  Restart();
  Mirror stranger = Follow();
  Mirror known = Follow(kShop, {.credential = "friend"});
  {
    Publisher tool = OpenShop(Connect());  // It is no authority, so admission stays on.
    Stock(tool, "b", 2);
    Pass(seconds(5));
  }
  EXPECT_EQ(known.state(), MirrorState::kConnecting);
  const auto shop = open();
  EXPECT_TRUE(Shows(known, "a=1 b=2"));
  EXPECT_TRUE(
      Fails(stranger.WaitVerified(kPatience), absl::StatusCode::kPermissionDenied, "not a friend"));
  EXPECT_EQ(ItemsOf(stranger), "");
}

}  // namespace
}  // namespace mirrorbus::test
