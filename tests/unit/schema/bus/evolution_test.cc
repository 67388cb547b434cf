// Typed code built from fbs/player.fbs meets publishers of an older and a newer version of it.
#include <map>
#include <optional>

#include "lib/dynamic/dynamic.h"
#include "player_mirrorbus.h"
#include "tests/unit/schema/bus/bus_fixture.h"

namespace mirrorbus::test {
namespace {

using evolving::mb::Gear;
using evolving::mb::Player;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;

constexpr const char* kOlder = R"(namespace evolving;
  table Gear { name:string; }
  table Player (entity) { name:string (key); health:ushort = 100; gear:Gear; })";

constexpr const char* kNewer = R"(namespace evolving;
  table Gear { name:string; wear:int = 5; charm:ubyte; }
  table Player (entity) {
    name:string (key); hp:ushort = 100; gear:Gear; mana:int = 50 (deprecated); rank:ubyte; tag:string;
  }
  table Mob (entity) { id:uint (key); }
  table Chest (entity) { gold:ubyte; })";

constexpr const char* kChanged = R"(namespace evolving;
  table Player (entity) { name:string (key); hp:float; })";

// Stored forms, by field name.
using Fields = std::map<std::string, std::vector<uint8_t>>;

const Fields& OlderAda() {
  static const Fields fields = {{"name", {'a'}}, {"health", {7, 0}}, {"gear", {0, 1, 'g'}}};
  return fields;
}

const Fields& NewerAda() {
  static const Fields fields = {{"name", {'a'}},
                                {"hp", {8, 0}},
                                {"gear", {0, 1, 'g', 2, 1, 9}},
                                {"rank", {3}},
                                {"tag", {'t'}}};
  return fields;
}

void Put(Publisher& publisher, size_t collection, const Fields& fields) {
  detail::RowWriter& rows = dynamic::Writer(publisher, collection);
  detail::Record record;
  for (const auto& [name, value] : fields) {
    record.Set(&FieldNamed(rows.type(), name) - rows.type().fields.data(), value);
  }
  Must(rows.Put(record, {}));
}

// The first entity of a type, in a mirror that has the publisher's types.
detail::RowView First(const Mirror& mirror, const std::string& type) {
  for (const detail::Rows* rows : dynamic::Collections(mirror)) {
    if (rows->type().name == type && rows->size() != 0) return rows->From(0);
  }
  throw std::runtime_error("the mirror has no " + type);
}

detail::MaybeBytes Stored(const detail::RowView& row, const std::string& name) {
  return row.Stored(&FieldNamed(row.Type(), name) - row.Type().fields.data());
}

class Evolution : public BusFixture {
 protected:
  Publisher Publish(const char* schema, const PublishOptions& options = {}) {
    return Must(dynamic::Publish(publishing_, "arena", {Must(ParseText(schema)).types, options}));
  }
  Player Ada() { return players_.Find("a").value().ToValue(); }

  Mirror mirror_ = Must(reading_.Subscribe<evolving::Player, evolving::Mob>("arena"));
  MirroredCollection<evolving::Player>& players_ = mirror_.Collection<evolving::Player>();
};

TEST_F(Evolution, ANewSubscriberReadsAnOldPublisher) {
  Publisher publisher = Publish(kOlder);
  Put(publisher, 0, OlderAda());
  ASSERT_TRUE(Deliver(publisher, mirror_));
  EXPECT_EQ(Ada(), (Player{.name = "a", .hp = 7, .gear = Gear{"g", 5}, .mana = 50}));
  EXPECT_TRUE(mirror_.Collection<evolving::Mob>().empty());
}

TEST_F(Evolution, AnOldSubscriberReadsANewPublisher) {
  Publisher publisher = Publish(kNewer);
  Put(publisher, 0, NewerAda());
  Put(publisher, 2, {{"gold", {1}}});
  ASSERT_TRUE(Deliver(publisher, mirror_));
  EXPECT_EQ(Ada(), (Player{.name = "a", .hp = 8, .gear = Gear{"g", 5}, .mana = 50}));

  Fields promoted = NewerAda();
  promoted["rank"] = {4};
  Put(publisher, 0, promoted);
  EXPECT_TRUE(Deliver(publisher, mirror_)) << "a field that it does not know counts in its digest";
}

TEST_F(Evolution, AChangedTypeIsRefusedByName) {
  Publisher publisher = Publish(kChanged);
  ASSERT_EQ(Message(publisher.Commit()), "");
  ASSERT_TRUE(Until([&] { return mirror_.state() == MirrorState::kFailed; }));
  EXPECT_THAT(Message(mirror_.status()), AllOf(HasSubstr("evolving.Player.hp"),
                                               HasSubstr("hp:ushort"), HasSubstr("hp:float")));
}

TEST_F(Evolution, ASubscriberSurvivesRestartsWithOtherVersions) {
  std::vector<std::pair<ChangeKind, int>> changes;
  players_.OnChange([&](const Change<evolving::Player>& change) {
    changes.emplace_back(change.kind(), change.entity().hp());
  });
  for (const char* version : {kOlder, kNewer, kOlder}) {
    Publisher publisher = Publish(version);
    Put(publisher, 0, version == kOlder ? OlderAda() : NewerAda());
    ASSERT_TRUE(Deliver(publisher, mirror_));
  }
  EXPECT_THAT(changes,
              ElementsAre(std::pair(ChangeKind::kAdded, 7), std::pair(ChangeKind::kUpdated, 8),
                          std::pair(ChangeKind::kUpdated, 7)));
}

TEST_F(Evolution, TakingOverWithAnOlderSchemaKeepsWhatItDoesNotKnow) {
  {
    Publisher newer = Publish(kNewer);
    Put(newer, 0, NewerAda());
    Put(newer, 2, {{"gold", {1}}});
    ASSERT_TRUE(Deliver(newer, mirror_));
  }
  Publisher older = Must(publishing_.Publish<evolving::Player>("arena", {.take_over = true}));
  ASSERT_EQ(Message(older.WaitLive(kPatience)), "");
  auto& players = older.Collection<evolving::Player>();
  players.Edit("a").set_mana(1);
  const Mirror whole = Must(reading_.Subscribe<>("arena"));
  ASSERT_TRUE(Deliver(older, whole));
  EXPECT_THAT(Stored(First(whole, "evolving.Player"), "gear"),
              Optional(ElementsAre(0, 1, 'g', 2, 1, 9)));

  players.Edit("a").set_gear({.name = "h"});
  ASSERT_TRUE(Deliver(older, whole));
  EXPECT_THAT(Stored(First(whole, "evolving.Player"), "gear"),
              Optional(ElementsAre(0, 1, 'h', 2, 1, 9)));

  Must(players.Put({.name = "a", .hp = 9, .mana = 2}));
  ASSERT_TRUE(Deliver(older, whole));
  const detail::RowView ada = First(whole, "evolving.Player");
  EXPECT_THAT(Stored(ada, "rank"), Optional(ElementsAre(3)));
  EXPECT_THAT(Stored(ada, "tag"), Optional(ElementsAre('t')));
  EXPECT_THAT(Stored(First(whole, "evolving.Chest"), "gold"), Optional(ElementsAre(1)));
  ASSERT_TRUE(Deliver(older, mirror_));
  EXPECT_EQ(Ada(), (Player{.name = "a", .hp = 9, .mana = 2}));
}

}  // namespace
}  // namespace mirrorbus::test
