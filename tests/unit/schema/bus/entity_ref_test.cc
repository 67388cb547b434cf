// Typed references to entities.
#include <unordered_set>

#include "hunt_mirrorbus.h"
#include "tests/unit/schema/bus/bus_fixture.h"

namespace mirrorbus::test {
namespace {

using hunt::Wolf;
using hunt::prey::Deer;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// How many of the calls that take an id compile with this one.
template <class Id>
constexpr int CallsThatTake() {
  using Wolves = PublishedCollection<Wolf>;
  using Editor = hunt::mb::WolfEditor;
  using Edit = void (*)(size_t, Editor);
  constexpr bool kFinds = requires(Wolves& wolves, Id id) { wolves.Find(id); };
  constexpr bool kEdits = requires(Wolves& wolves, Id id) { wolves.Edit(id); };
  constexpr bool kRemoves = requires(Wolves& wolves, Id id) { wolves.Remove(id); };
  constexpr bool kReplaces = requires(Wolves& wolves, Id id) { wolves.Replace(id, {}); };
  constexpr bool kEditsEach =
      requires(Wolves& wolves, std::vector<Id> ids, Edit edit) { wolves.EditEach(ids, edit); };
  constexpr bool kMirrors = requires(MirroredCollection<Wolf>& wolves, Id id) { wolves.Find(id); };
  constexpr bool kSets = requires(Editor wolf, Id id) { wolf.set_leader(id); };
  return kFinds + kEdits + kRemoves + kReplaces + kEditsEach + kMirrors + kSets;
}
static_assert(CallsThatTake<EntityRef<Wolf>>() == 7);
static_assert(CallsThatTake<EntityId>() == 7);
static_assert(CallsThatTake<EntityRef<Deer>>() == 0);
static_assert(!std::is_constructible_v<EntityRef<Wolf>, EntityRef<Deer>>);

using EntityRefs = BusFixture;

TEST_F(EntityRefs, InFieldsResolveOnAMirror) {
  Publisher publisher = Must(publishing_.Publish<Wolf, Deer>("forest"));
  Mirror mirror = Must(reading_.Subscribe<Wolf, Deer>("forest"));
  auto& wolves = publisher.Collection<Wolf>();
  const EntityRef<Deer> deer = Must(publisher.Collection<Deer>().Put({.tag = 7}));
  const EntityRef<Wolf> old = Must(wolves.Put({.name = "old"}));
  const EntityRef<Wolf> young = Must(wolves.Put(
      {.name = "young", .target = deer, .leader = old, .track = hunt::mb::Track{.of = deer}}));
  const std::vector pack = {old, young};
  wolves.EditEach(pack, [&](size_t, auto wolf) { wolf.set_pack(pack); });
  ASSERT_TRUE(Deliver(publisher, mirror));

  const auto& seen = mirror.Collection<Wolf>();
  const auto wolf = seen.Find(young).value();
  EXPECT_EQ(mirror.Collection<Deer>().Find(wolf.target().value()).value().tag(), 7);
  EXPECT_EQ(seen.Find(wolf.leader()).value().name(), "old");
  EXPECT_EQ(wolf.track()->of, deer);
  EXPECT_THAT(wolf.pack().ToVector(), ElementsAre(old, young));
  EXPECT_TRUE(std::unordered_set(pack.begin(), pack.end()).contains(wolf.Id()));
  EXPECT_FALSE(seen.Find(old)->target());
  // The field is the id's bits, as a program with no such attribute reads it.
  EXPECT_EQ(detail::Load<uint64_t>(wolf.Fixed(static_cast<size_t>(hunt::mb::WolfField::leader))),
            old.bits());

  ASSERT_TRUE(wolves.Remove(old));
  ASSERT_TRUE(Deliver(publisher, mirror));
  EXPECT_FALSE(seen.Find(seen.Find(young)->leader()));
}

TEST(EntityRefAttribute, DoesNotChangeWhoCanReadAType) {
  const schema::TypePtr marked = TypeFrom(R"(table A { a:ulong (entity_ref: "A"); })", "A");
  EXPECT_EQ(marked->fields[0].entity_ref, "A");
  EXPECT_EQ(Message(schema::CheckCompatible(*marked, *TypeFrom("table A { a:ulong; }", "A"))), "");
}

TEST(EntityRefAttribute, ASchemaMayDeclareItForFlatcOrForItsOwnUse) {
  const std::string declared = R"(attribute "entity_ref"; )";
  const auto target = [&](const std::string& text) {
    return TypeFrom(declared + text, "A")->fields[0].entity_ref;
  };
  EXPECT_EQ(target(R"(table A { a:ulong (entity_ref: "A"); })"), "A");
  EXPECT_EQ(target(R"(table A { a:uint (entity_ref: "A"); })"), "");
  EXPECT_EQ(target("table A { a:ulong (entity_ref); }"), "");
  EXPECT_THAT(
      Message(ParseText(declared + R"(table A { a:ulong (entity_ref: "B"); })", {"A"}).status()),
      HasSubstr("\"B\" is none"));
}

TEST(EntityRefAttribute, IsRefusedWhereItCannotWork) {
  const auto error = [](const std::string& text) {
    return Message(ParseText(text, {"A"}).status());
  };
  EXPECT_THAT(error(R"(table A { a:ulong (entity_ref: "B"); })"), HasSubstr("\"B\" is none"));
  EXPECT_THAT(error(R"(table A { a:uint (entity_ref: "A"); })"), HasSubstr("A.a: entity_ref is"));
  EXPECT_THAT(error(R"(table A { a:ulong (key, entity_ref: "A"); })"), HasSubstr("not its key"));
  EXPECT_THAT(error(R"(struct S { a:ulong (entity_ref: "A"); } table A { s:S; })"),
              HasSubstr("S.a: entity_ref is"));
}

}  // namespace
}  // namespace mirrorbus::test
