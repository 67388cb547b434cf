// An id resolves only in its own collection and topic.
#include <set>

#include "lib/state/draft.h"
#include "player_mirrorbus.h"
#include "tests/unit/schema/bus/bus_fixture.h"

namespace mirrorbus::test {
namespace {

using Ids = BusFixture;

TEST_F(Ids, DoNotResolveInAnotherCollectionOrTopic) {
  Publisher arena = Must(publishing_.Publish<evolving::Player, evolving::Mob>("arena"));
  Publisher other = Must(publishing_.Publish<evolving::Player, evolving::Mob>("other"));
  auto& players = arena.Collection<evolving::Player>();
  const EntityId player = Must(players.Put({.name = "a"}));
  const EntityId mob = Must(arena.Collection<evolving::Mob>().Put({.id = 1}));
  const EntityId stranger = Must(other.Collection<evolving::Player>().Put({.name = "a"}));
  Mirror mirror = Must(reading_.Subscribe<evolving::Mob, evolving::Player>("arena"));
  ASSERT_TRUE(Deliver(arena, mirror));
  for (const EntityId id : {mob, stranger}) {
    ASSERT_EQ(id.slot, player.slot);
    EXPECT_FALSE(players.Find(id));
    EXPECT_FALSE(players.Edit(id));
    EXPECT_FALSE(players.Remove(id));
    EXPECT_FALSE(mirror.Collection<evolving::Player>().Find(id));
  }
  EXPECT_TRUE(mirror.Collection<evolving::Player>().Find(player));
  EXPECT_TRUE(mirror.Collection<evolving::Mob>().Find(mob));
}

TEST_F(Ids, SurviveATakeoverThatPutsANewTypeFirst) {
  EntityId player;
  {
    Publisher first = Must(publishing_.Publish<evolving::Player>("arena"));
    player = Must(first.Collection<evolving::Player>().Put({.name = "a"}));
    ASSERT_EQ(Message(first.Commit()), "");
  }
  Publisher second =
      Must(publishing_.Publish<evolving::Mob, evolving::Player>("arena", {.take_over = true}));
  ASSERT_EQ(Message(second.WaitLive(kPatience)), "");
  auto& players = second.Collection<evolving::Player>();
  EXPECT_TRUE(players.Remove(player));
  const EntityId mob = Must(second.Collection<evolving::Mob>().Put({.id = 1}));
  ASSERT_EQ(Must(players.Put({.name = "b"})).slot, mob.slot);
  EXPECT_FALSE(players.Find(mob));
}

TEST_F(Ids, OfPredictedEntitiesDifferBetweenCollections) {
  Mirror mirror =
      Must(reading_.Subscribe<evolving::Player, evolving::Mob>("arena", {.join = true}));
  const auto spawn = [](Transaction& tx, const evolving::mb::MobView& mob) {
    tx.Put<evolving::Mob>(mob.ToValue());
    tx.Put<evolving::Player>({.name = "a"});
    return absl::OkStatus();
  };
  ASSERT_EQ(Message(mirror.AddMutator<evolving::Mob>("spawn", spawn)), "");
  ASSERT_EQ(Message(mirror.Mutate<evolving::Mob>("spawn", {.id = 1})), "");
  const EntityId mob = mirror.Collection<evolving::Mob>().Find(1).value().Id();
  EXPECT_TRUE(mirror.Collection<evolving::Mob>().Find(mob));
  EXPECT_FALSE(mirror.Collection<evolving::Player>().Find(mob));
}

TEST(StoredIds, NewOnesDifferInCollectionsThatShareAnOffset) {
  const std::vector<schema::TypePtr> types = {
      TypeFrom("table A {}", "A"), TypeFrom("table B {}", "B"), TypeFrom("table C {}", "C")};
  const state::Store held({.types = types, .id_offsets = {0, 0, 0}});
  state::Draft draft(held, {.types = types}, /*epoch=*/2);
  EXPECT_THAT(draft.store().origin().id_offsets, ::testing::Each(0U));
  std::set<state::Id> ids;
  for (uint32_t round = 0; round < 12; ++round) {
    uint8_t* row = Must(draft.Insert(round % 3, 0));
    EXPECT_TRUE(ids.insert(state::IdOf(row)).second) << round;
    draft.Remove(round % 3, row);
  }
}

}  // namespace
}  // namespace mirrorbus::test
