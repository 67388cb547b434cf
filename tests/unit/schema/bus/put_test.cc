// Put and ReplaceAll, which write generated aggregates straight into rows.
#include <cmath>
#include <map>
#include <stdexcept>

#include "hunt_mirrorbus.h"
#include "lib/dynamic/dynamic.h"
#include "tests/unit/schema/bus/bus_fixture.h"
#include "tests/unit/schema/random_values.h"

namespace mirrorbus::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

class Putting : public BusFixture {
 protected:
  ::testing::AssertionResult Deliver() { return BusFixture::Deliver(publisher_, mirror_); }

  std::map<uint32_t, float> SeenSpeeds() {
    std::map<uint32_t, float> speeds;
    for (const auto deer : mirror_.Collection<hunt::prey::Deer>())
      speeds[deer.tag()] = deer.speed();
    return speeds;
  }
  std::vector<int> Pitches() const {
    std::vector<int> pitches;
    for (const auto howl : howls_) pitches.push_back(howl.pitch());
    return pitches;
  }

  Publisher publisher_ =
      Must(publishing_.Publish<zoo::Animal, hunt::prey::Deer, hunt::Howl>("forest"));
  Mirror mirror_ = Must(reading_.Subscribe<zoo::Animal, hunt::prey::Deer, hunt::Howl>("forest"));
  PublishedCollection<zoo::Animal>& animals_ = publisher_.Collection<zoo::Animal>();
  PublishedCollection<hunt::prey::Deer>& deer_ = publisher_.Collection<hunt::prey::Deer>();
  PublishedCollection<hunt::Howl>& howls_ = publisher_.Collection<hunt::Howl>();
};

// Each step changes one field, so that no other difference can hide a missed one.
TEST_F(Putting, StoresWhatARecordWould) {
  using zoo::mb::Animal;
  Publisher other = Must(publishing_.Publish<zoo::Animal>("other"));
  detail::RowWriter& by_record = dynamic::Writer(other, 0);
  RandomValues random(11);
  for (int round = 0; round < 30; ++round) {
    const std::string name(random.Between(0, 20), 'n');
    Animal animal{.name = name};
    auto next = random.Make<Animal>();
    next.name = name;
    const auto put = [&](const char* field) {
      detail::Record record;
      ASSERT_EQ(Message(Traits<zoo::Animal>::Encode(animal, record)), "");
      const detail::RowView expected = by_record.Find(Must(by_record.Put(record, {})));
      const auto stored = animals_.Find(Must(animals_.Put(animal))).value();
      for (size_t i = 0; i < expected.Type().fields.size(); ++i)
        ASSERT_TRUE(stored.SameField(expected, i)) << "field " << i << ", after " << field;
    };
    animal.pos_absent = round % 2 == 0;
    put("the defaults");
    codec::Layout<Animal>::Fields([&](auto field, auto member) {
      animal.*member = next.*member;
      put(field.name);
    });
    codec::Layout<Animal>::Fields([&](auto field, auto member) {
      if (field.id != 0) animal.*member = Animal{}.*member;
      put(field.name);
    });
    animal = next;
    put("all");
    ASSERT_TRUE(Deliver());
    ASSERT_EQ(mirror_.Collection<zoo::Animal>().size(), by_record.size());
  }
}

TEST_F(Putting, SeesADifferenceInAnyByteOfAStringOrAKey) {
  for (size_t size = 1; size <= 18; ++size) {
    const std::string plain(size, 'a');
    for (size_t at = 0; at < size; ++at) {
      std::string marked = plain;
      marked[at] = 'b';
      // Twice, so that this entity is the guess for the next key.
      Must(animals_.Put({.name = plain, .title = plain}));
      const EntityId id = Must(animals_.Put({.name = plain, .title = marked}));
      ASSERT_EQ(animals_.Find(id)->title(), marked);
      ASSERT_NE(Must(animals_.Put({.name = marked})), id);
    }
  }
}

TEST_F(Putting, AFailureChangesNothing) {
  Must(animals_.Put({.name = "a", .i16 = 1, .rough = 1000}));
  ASSERT_TRUE(Deliver());
  const uint64_t digest = publisher_.last_commit().digest;
  for (const std::string name : {"a", "new"}) {
    // The nearest code to this value is the one that is stored.
    EXPECT_THAT(Message(animals_.Put({.name = name, .i16 = 1, .rough = 2000}).status()),
                HasSubstr("rough"));
    EXPECT_THAT(Message(animals_.Put({.name = name, .i16 = 2, .rough = NAN}).status()),
                HasSubstr("rough"));
    EXPECT_THAT(Message(animals_.Put({.name = name, .rough_path = {{{11, 0, 0}}}}).status()),
                HasSubstr("rough_path"));
    EXPECT_THAT(Message(animals_.Put({.name = name}, kMaxCell + 1).status()),
                HasSubstr("reserved"));
    EXPECT_THAT(Message(animals_.Put({.name = name}, PrivateCell(1)).status()),
                HasSubstr("private"));
  }
  EXPECT_THAT(Message(animals_.Replace(animals_.Find("a")->Id(), {.name = "b"})),
              HasSubstr("cannot change"));
  ASSERT_TRUE(Deliver());
  EXPECT_EQ(publisher_.last_commit().digest, digest);
}

TEST_F(Putting, FailsOnceThePublisherIsClosed) {
  Must(deer_.Put({.tag = 1}));
  ASSERT_EQ(Message(publisher_.Close()), "");
  EXPECT_THAT(Message(deer_.Put({.tag = 1}).status()), HasSubstr("closed"));
  EXPECT_THAT(Message(deer_.Put({.tag = 2}).status()), HasSubstr("closed"));
  EXPECT_THAT(Message(deer_.ReplaceAll({})), HasSubstr("closed"));
  EXPECT_EQ(deer_.size(), 1);
}

TEST_F(Putting, ARemovedEntityIsNotMistakenForKeyZero) {
  for (int i = 0; i < 2; ++i) Must(deer_.Put({.tag = 5}));
  ASSERT_TRUE(deer_.Remove(5));
  Must(deer_.Put({.tag = 0, .speed = 2}));
  ASSERT_TRUE(Deliver());
  EXPECT_THAT(SeenSpeeds(), ElementsAre(Pair(0, 2)));
}

TEST_F(Putting, ReplaceAllFollowsAWorldWhateverItsOrder) {
  RandomValues random(3);
  std::vector<hunt::prey::mb::Deer> world;
  uint32_t last_tag = 0;
  for (int tick = 0; tick < 40; ++tick) {
    const auto any = [&] { return world.begin() + random.Between(0, world.size() - 1); };
    while (world.size() < 150) world.push_back({.tag = ++last_tag});
    for (int i = 0; i < 5; ++i) {
      world.erase(any());
      any()->speed = static_cast<float>(random.Between(0, 20));
      std::iter_swap(any(), any());
    }
    ASSERT_EQ(Message(deer_.ReplaceAll(world)), "");
    if (tick % 7 == 6) {
      publisher_.Abandon();
      continue;
    }
    ASSERT_TRUE(Deliver());
    std::map<uint32_t, float> expected;
    for (const auto& deer : world) expected[deer.tag] = deer.speed;
    ASSERT_EQ(SeenSpeeds(), expected) << tick;
  }
}

TEST_F(Putting, ReplaceAllKeepsIdsAndCells) {
  const EntityId kept = Must(deer_.Put({.tag = 1}, 7));
  Must(deer_.Put({.tag = 2}, 7));
  Must(deer_.Put({.tag = 3}, 8));
  const absl::Status status = deer_.ReplaceAll([&](auto put) {
    EXPECT_EQ(put({.tag = 1}), kept);
    put({.tag = 2}, 9);
    put({.tag = 4});
  });
  ASSERT_EQ(Message(status), "");
  ASSERT_TRUE(Deliver());
  std::map<uint32_t, Cell> cells;
  for (const auto deer : mirror_.Collection<hunt::prey::Deer>()) cells[deer.tag()] = deer.InCell();
  EXPECT_THAT(cells, ElementsAre(Pair(1, 7), Pair(2, 9), Pair(4, 0)));
}

TEST_F(Putting, ReplaceAllRemovesNothingAfterAFailure) {
  ASSERT_EQ(Message(deer_.ReplaceAll({{1, 1}, {2, 2}, {3, 3}})), "");
  EXPECT_THAT(Message(deer_.ReplaceAll({{1, 5}, {2, 99}, {4, 4}})), HasSubstr("speed"));
  EXPECT_EQ(Message(deer_.ReplaceAll([](auto) { return absl::AbortedError("no world"); })),
            "no world");
  EXPECT_THROW(deer_.ReplaceAll([](auto) { throw std::runtime_error("no world"); }).IgnoreError(),
               std::runtime_error);
  ASSERT_TRUE(Deliver());
  EXPECT_THAT(SeenSpeeds(), ElementsAre(Pair(1, 5), Pair(2, 2), Pair(3, 3)));

  ASSERT_EQ(Message(deer_.ReplaceAll({})), "");
  EXPECT_TRUE(deer_.empty());
  publisher_.Abandon();
  EXPECT_EQ(deer_.size(), 3);
}

TEST_F(Putting, ReplaceAllMatchesEntitiesWithNoKeyByPlace) {
  ASSERT_EQ(Message(howls_.ReplaceAll({{1}, {2}, {3}, {4}})), "");
  const EntityId first = (*howls_.begin()).Id();
  ASSERT_EQ(Message(howls_.ReplaceAll({{9}})), "");
  EXPECT_THAT(Pitches(), ElementsAre(9));
  ASSERT_EQ(Message(howls_.ReplaceAll({{5}, {6}, {7}, {8}, {9}})), "");
  EXPECT_THAT(Pitches(), ElementsAre(5, 6, 7, 8, 9));
  EXPECT_EQ(howls_.Find(first).value().pitch(), 5);
  EXPECT_TRUE(Deliver());
}

}  // namespace
}  // namespace mirrorbus::test
