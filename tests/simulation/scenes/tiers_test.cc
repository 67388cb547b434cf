// Views whose cells update at different rates, and which of them yields on a narrow link.
#include <algorithm>
#include <string>
#include <vector>

#include "tests/simulation/network/link_rig.h"
#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

struct TierRoute {
  const char* broker;  // The home, or a relay of it.
  bool assigned;
};

// Cell 1 is near, cell 2 comes 10 times a second, and cell 3 once.
class Tiered : public Scene, public testing::WithParamInterface<TierRoute> {
 protected:
  void SetUp() override {
    net_.StartBroker({});
    net_.StartBroker({.upstream = "0"}, 1);
    const std::vector<Tier> tiers = {{{1}}, {{2}, 10}, {{3}, 1}};
    world_ =
        Start()
            .bus.Publish<::sim::Unit>("t", {.authority = true, .assign_views = GetParam().assigned})
            .value();
    world_->OnJoin([this, tiers](ClientId client) {
      EXPECT_EQ(world_->AssignTiers(client, tiers).ok(), GetParam().assigned);
    });
    SubscribeOptions options{.join = true};
    if (!GetParam().assigned) options.tiers = tiers;
    mirror_ = Start(GetParam().broker).bus.Subscribe<::sim::Unit>("t", options).value();
    for (int i = 0; i < 100; ++i) Tick();
    // The far tier has just come, so it trails for most of a second.
    while (mirror_->tiers().at(2).commit.tick != mirror_->last_commit().tick && tick_ < 200) Tick();
    Tick();
    ASSERT_LT(Hp("far"), tick_);
    mirror_->Collection<::sim::Unit>().OnChange([this](const Change<::sim::Unit>& change) {
      const std::string name(change.entity().name());
      changes_.push_back((change.cause() == RemovalCause::kDestroyed ? "destroyed "
                          : change.left_view()                       ? "left "
                          : change.kind() == ChangeKind::kAdded      ? "added "
                                                                     : "") +
                         name);
    });
  }

  void Put(const std::string& name, Cell cell, uint16_t hp) {
    ASSERT_TRUE(world_->Collection<::sim::Unit>().Put({.name = name, .hp = hp}, cell).ok());
  }
  void Commit() {
    ASSERT_TRUE(world_->Commit(++tick_).ok());
    RunFor(milliseconds(30));
  }
  void Tick() {
    Put("near", 1, tick_ + 1);
    Put("middle", 2, tick_ + 1);
    Put("far", 3, tick_ + 1);
    Commit();
  }
  int Hp(const std::string& name) {
    const auto unit = mirror_->Collection<::sim::Unit>().Find(name);
    return unit ? unit->hp() : -1;
  }
  std::vector<std::string> TakeChanges() { return std::exchange(changes_, {}); }

  std::optional<Publisher> world_;
  std::optional<Mirror> mirror_;
  uint16_t tick_ = 0;
  std::vector<std::string> changes_;
};

using Changes = std::vector<std::string>;

TEST_P(Tiered, EachTierComesAtItsRateAndNamesItsCommit) {
  for (int i = 0; i < 100; ++i) {
    Tick();
    const std::vector<TierStatus> tiers = mirror_->tiers();
    ASSERT_EQ(mirror_->state(), MirrorState::kVerified);
    ASSERT_EQ(Hp("near"), tick_);
    ASSERT_EQ(tiers.at(1).commit.tick, static_cast<uint64_t>(Hp("middle")));
    ASSERT_EQ(tiers.at(2).commit.tick, static_cast<uint64_t>(Hp("far")));
    const Duration behind = milliseconds(30) * (tick_ - Hp("far"));
    ASSERT_LE(std::chrono::abs(tiers[2].age - tiers[0].age - behind), milliseconds(30));
  }
  EXPECT_NEAR(std::ranges::count(changes_, "middle"), 30, 1);
  EXPECT_NEAR(std::ranges::count(changes_, "far"), 3, 1);
  EXPECT_EQ(mirror_->TierOf(0), 0U);
  EXPECT_EQ(mirror_->TierOf(3), 2U);
  EXPECT_EQ(mirror_->TierOf(4), std::nullopt);

  // With no further commit, the far tiers still arrive, and then stay fresh.
  Tick();
  RunFor(milliseconds(1200));
  EXPECT_EQ(Hp("far"), tick_);
  RunFor(seconds(3));
  EXPECT_LT(mirror_->tiers().at(2).age, milliseconds(1600));
  EXPECT_EQ(mirror_->stats().divergences + mirror_->stats().repairs, 0U);
}

TEST_P(Tiered, AnEntityThatCrossesIsOneUpdateAtTheNearerRate) {
  Put("near", 3, 1000);
  Commit();
  EXPECT_EQ(std::ranges::count(TakeChanges(), "near"), 1);
  Put("far", 1, 2000);
  Commit();
  EXPECT_EQ(Hp("near"), 1000);
  EXPECT_EQ(Hp("far"), 2000);
  RunFor(seconds(2));
  std::erase(changes_, "middle");
  EXPECT_EQ(TakeChanges(), Changes{"far"});
  EXPECT_EQ(mirror_->stats().divergences, 0U);
}

TEST_P(Tiered, AKeyThatReturnsInANearerTierIsNotShownTwice) {
  RunFor(milliseconds(200));
  TakeChanges();
  Put("filler", 9, 0);
  ASSERT_TRUE(world_->Collection<::sim::Unit>().Remove("far"));
  Put("newcomer", 3, 0);
  Commit();
  Put("far", 1, 7);
  Commit();
  EXPECT_EQ(TakeChanges(), (Changes{"destroyed far", "added far"}));
  RunFor(seconds(1));
  EXPECT_EQ(TakeChanges(), Changes{"added newcomer"});
}

TEST_P(Tiered, AMutationInAFarTierIsNeverShownUndone) {
  const auto set_hp = [](Transaction& tx, ::sim::mb::UnitView unit) {
    tx.Edit<::sim::Unit>(unit.name()).set_hp(unit.hp());
    return absl::OkStatus();
  };
  ASSERT_TRUE(world_->AddMutator<::sim::Unit>("hp", set_hp).ok());
  ASSERT_TRUE(mirror_->AddMutator<::sim::Unit>("hp", set_hp).ok());
  world_->OnInput<::sim::Unit>([](ClientId, ::sim::mb::UnitView) {});
  ASSERT_TRUE(mirror_->Send<::sim::Unit>({.name = "input"}).ok());
  for (int i = 0; i < 4; ++i) Commit();
  ASSERT_EQ(mirror_->inputs_included(), 1U);
  EXPECT_LT(mirror_->tiers().at(2).commit.tick + 4, tick_) << "an input hurries no tier";

  ASSERT_TRUE(mirror_->Mutate<::sim::Unit>("hp", {.name = "far", .hp = 5000}).ok());
  for (int i = 0; i < 6; ++i) {
    Commit();
    ASSERT_EQ(Hp("far"), 5000);
  }
  EXPECT_EQ(mirror_->pending_mutations(), 0U);
}

INSTANTIATE_TEST_SUITE_P(, Tiered,
                         testing::Values(TierRoute{"0", false}, TierRoute{"0", true},
                                         TierRoute{"1", false}, TierRoute{"1", true}),
                         [](const auto& route) {
                           return std::string(route.param.assigned ? "Assigned" : "Set") + "At" +
                                  route.param.broker;
                         });

using BadTiers = Scene;

TEST_F(BadTiers, AreRefusedWithTheCause) {
  Bus& bus = Start().bus;
  Mirror mirror = bus.Subscribe<::sim::Unit>("t").value();
  const auto cause = [&](const std::vector<Tier>& tiers, std::string_view words) {
    return std::string(mirror.SetTiers(tiers).message()).find(words) != std::string::npos;
  };
  EXPECT_TRUE(cause({}, "1 to 8 tiers"));
  EXPECT_TRUE(cause(std::vector<Tier>(kMaxTiers + 1), "1 to 8 tiers"));
  EXPECT_TRUE(cause({{{1}, 2}, {{2}}}, "tier 1 has a higher rate"));
  EXPECT_TRUE(cause({{{1}, -1}}, "maximum rate"));
  EXPECT_TRUE(cause({{{PrivateCell(1)}}}, "private"));
  EXPECT_FALSE(bus.Subscribe<::sim::Unit>("t", {.view = {{1}}, .tiers = {{{1}}}}).ok());
}

struct MedianAges {
  Duration near;
  Duration far;
  Duration most_far;
};

// Cells 1 and 2 each change so many bytes 30 times a second, over 256 kbit/s and 60 ms.
MedianAges AgesOnANarrowLink(size_t near_bytes, size_t far_bytes, const SubscribeOptions& options) {
  LinkRig rig(Hop::kToSubscriber, {.rate = 32'000, .round_trip = milliseconds(60)});
  Publisher publisher = rig.Publish("t");
  const Mirror mirror = rig.Subscribe("t", options);
  std::vector<Time> committed_at;
  rig.Every(std::chrono::microseconds(33'333), [&] {
    for (const Cell cell : {1, 2}) {
      std::vector<uint8_t> noise(cell == 1 ? near_bytes : far_bytes);
      for (uint8_t& byte : noise) byte = static_cast<uint8_t>(rig.dice.Bits());
      ASSERT_TRUE(publisher.Collection<::sim::Unit>()
                      .Put({.name = std::to_string(cell), .voxels = std::move(noise)}, cell)
                      .ok());
    }
    ASSERT_TRUE(publisher.Commit(committed_at.size()).ok());
    committed_at.push_back(rig.now());
  });
  rig.Run(seconds(3));
  std::vector<Duration> near;
  std::vector<Duration> far;
  for (int sample = 0; sample < 1000; ++sample) {
    rig.Run(milliseconds(7));
    near.push_back(rig.now() - committed_at.at(mirror.tiers().front().commit.tick));
    far.push_back(rig.now() - committed_at.at(mirror.tiers().back().commit.tick));
  }
  EXPECT_EQ(mirror.state(), MirrorState::kVerified);
  rig.Every({}, nullptr);
  rig.Run(milliseconds(50));
  std::ranges::sort(near);
  std::ranges::sort(far);
  return {near[near.size() / 2], far[far.size() / 2], far.back()};
}

const SubscribeOptions kUnlimitedTiers = {.tiers = {{{1}}, {{2}}}};

TEST(TiersOnANarrowLink, TheFarOneYields) {
  const MedianAges tiered = AgesOnANarrowLink(400, 3000, kUnlimitedTiers);
  EXPECT_LT(tiered.near, milliseconds(90));
  EXPECT_LT(tiered.far, milliseconds(500));
  EXPECT_GT(AgesOnANarrowLink(400, 3000, {.view = {{1, 2}}}).near, 2 * tiered.near);
}

TEST(TiersOnANarrowLink, TheFarOneComesEvenIfTheNearOneWouldFillTheLink) {
  const MedianAges ages = AgesOnANarrowLink(1500, 3000, kUnlimitedTiers);
  EXPECT_LT(ages.near, milliseconds(170));
  EXPECT_LT(ages.most_far, seconds(1));
}

TEST(TiersOnANarrowLink, NoneYieldsWhileAllFit) {
  const MedianAges ages = AgesOnANarrowLink(100, 600, kUnlimitedTiers);
  EXPECT_EQ(ages.far, ages.near);
}

}  // namespace
}  // namespace mirrorbus::sim
