// Generated views and editors, through a publisher, a broker and a mirror.
#include <map>

#include "names_mirrorbus.h"
#include "tests/unit/schema/bus/bus_fixture.h"
#include "tests/unit/schema/random_values.h"
#include "wide_mirrorbus.h"

namespace mirrorbus::test {
namespace {

using parts::mb::Vec3;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using zoo::mb::Animal;
using zoo::mb::AnimalField;
using zoo::mb::Gift;

class TypedBus : public BusFixture {
 protected:
  ::testing::AssertionResult Deliver() { return BusFixture::Deliver(publisher_, mirror_); }

  Publisher publisher_ = Must(
      publishing_.Publish<zoo::Animal, wide::Wide, names::new_::Clash, names::new_::Empty>("zoo"));
  Mirror mirror_ = Must(
      reading_.Subscribe<zoo::Animal, wide::Wide, names::new_::Clash, names::new_::Empty>("zoo"));
  PublishedCollection<zoo::Animal>& animals_ = publisher_.Collection<zoo::Animal>();
  MirroredCollection<zoo::Animal>& seen_ = mirror_.Collection<zoo::Animal>();
};

TEST_F(TypedBus, RandomValuesOfEveryTypeArrive) {
  RandomValues random(4);
  std::map<std::string, Animal> expected;
  const auto expect_all = [&](const auto& collection) {
    ASSERT_EQ(collection.size(), expected.size());
    for (const auto view : collection) {
      ASSERT_TRUE(view.ToValue() == expected.at(std::string(view.name()))) << view.name();
    }
  };
  for (int commit = 0; commit < 60; ++commit) {
    SCOPED_TRACE(commit);
    for (int i = 0; i < 4; ++i) {
      auto animal = random.Make<Animal>();
      animal.name = std::to_string(random.Between(0, 11));
      if (random.Between(0, 5) == 0) {
        ASSERT_EQ(animals_.Remove(animal.name), expected.erase(animal.name) == 1);
        continue;
      }
      Must(animals_.Put(animal));
      expected[animal.name] = animal;
    }
    ASSERT_TRUE(Deliver());
    ASSERT_NO_FATAL_FAILURE(expect_all(seen_));
  }
  Mirror late = Must(reading_.Subscribe<zoo::Animal>("zoo"));
  ASSERT_TRUE(BusFixture::Deliver(publisher_, late));
  expect_all(late.Collection<zoo::Animal>());
}

TEST_F(TypedBus, PuttingAWholeEntitySendsOnlyTheFieldsThatDiffer) {
  auto animal = RandomValues(5).Make<Animal>();
  animal.title = std::string(20000, 't');
  animal.words = {std::string(20000, 'w')};
  const EntityId id = Must(animals_.Put(animal));
  ASSERT_TRUE(Deliver());
  std::vector<AnimalField> changed;
  seen_.OnChange([&](const Change<zoo::Animal>& change) {
    for (int i = 0; i <= static_cast<int>(AnimalField::rough_path); ++i) {
      if (change.Changed(AnimalField(i))) changed.push_back(AnimalField(i));
    }
  });

  const uint64_t bytes = mirror_.stats().bytes;
  ++animal.u32;
  EXPECT_EQ(Must(animals_.Put(animal)), id);
  ASSERT_TRUE(Deliver());
  EXPECT_EQ(Must(animals_.PutFlatBuffer(Must(seen_.Find(id)->ToFlatBuffer()))), id);
  ASSERT_TRUE(Deliver());
  EXPECT_THAT(changed, ElementsAre(AnimalField::u32));
  EXPECT_GT(bytes, 40000);
  EXPECT_LT(mirror_.stats().bytes - bytes, 1000);
}

TEST_F(TypedBus, SettersReachGetters) {
  animals_.Edit(Must(animals_.Put({.name = "emu", .title = "Dr", .item = parts::mb::Item{}})))
      .set_u16(9)
      .set_f32(NAN)
      .set_maybe_int(0)
      .set_pos({.y = 2})
      .set_rough_pos({1.02F, 1000, 0})
      .clear_title()
      .set_flags(std::vector{true, false})
      .set_reals({})
      .set_words({"a", ""})
      .clear_item()
      .set_mate({.name = "rhea"})
      .set_gift(Gift::FromNote("hi"));
  ASSERT_TRUE(Deliver());
  const auto emu = *seen_.Find("emu");
  EXPECT_EQ(emu.u16(), 9);
  EXPECT_TRUE(std::isnan(emu.f32()));
  EXPECT_EQ(emu.maybe_int(), 0);
  EXPECT_EQ(emu.maybe_bool(), std::nullopt);
  EXPECT_EQ(emu.pos(), (Vec3{0, 2, 0}));
  EXPECT_EQ(emu.rough_pos(), (Vec3{1, 1000, 0}));
  EXPECT_EQ(animals_.Find("emu")->rough_pos(), emu.rough_pos());
  EXPECT_FALSE(emu.has_title() || emu.has_item() || emu.has_bytes());
  EXPECT_THAT(emu.flags(), ElementsAre(true, false));
  EXPECT_TRUE(emu.has_reals() && emu.reals().empty());
  EXPECT_THAT(*emu.words(), ElementsAre("a", ""));
  EXPECT_EQ(emu.mate()->name, "rhea");
  EXPECT_EQ(emu.gift().kind(), Gift::Kind::Note);
  EXPECT_EQ(*emu.gift().AsNote(), "hi");
  EXPECT_EQ(emu.gift().AsSpot(), nullptr);
}

TEST_F(TypedBus, VectorsAreEditedInPlace) {
  auto emu = animals_.Edit(Must(animals_.Put({.name = "emu", .reals = {{1, 2, 3}}})));
  ASSERT_TRUE(Deliver());
  emu.set_reals_at(0, 9).resize_reals(5).set_reals_range(2, {7, 8});
  emu.resize_rough_path(2).set_rough_path_at(1, {.x = 1.4F});
  ASSERT_TRUE(Deliver());
  EXPECT_THAT(seen_.Find("emu")->reals(), ElementsAre(9, 2, 7, 8, 0));
  EXPECT_THAT(seen_.Find("emu")->rough_path(), ElementsAre(Vec3{}, Vec3{.x = 1.5}));

  // The second of these would wrap round to element 0.
  for (const size_t index : {size_t{5}, size_t{1} << 61}) {
    emu.set_reals_at(index, 1);
    EXPECT_FALSE(publisher_.Commit().ok());
  }
  emu.resize_rough_path(SIZE_MAX);
  EXPECT_FALSE(publisher_.Commit().ok());
  EXPECT_EQ(emu.reals()[0], 9);
  EXPECT_EQ(emu.rough_path().size(), 2);
}

TEST_F(TypedBus, ABadFlatBufferChangesNothing) {
  const std::vector<uint8_t> junk(32, 0x7f);
  EXPECT_THAT(Message(animals_.PutFlatBuffer(junk).status()), HasSubstr("not a FlatBuffer"));
  EXPECT_TRUE(animals_.empty());
}

TEST_F(TypedBus, WideEmptyAndOddlyNamedTablesWork) {
  namespace odd = names::new_::mb;
  auto& wides = publisher_.Collection<wide::Wide>();
  auto& clashes = publisher_.Collection<names::new_::Clash>();
  const EntityId wide_id = Must(wides.Put({.f500 = -1}));
  const EntityId clash_id = Must(clashes.Put({.id = odd::switch_::EOF_, .Id = 5}));
  Must(publisher_.Collection<names::new_::Empty>().Put({}));
  ASSERT_TRUE(Deliver());
  wides.Edit(wide_id).set_f999(-2).set_last("end");
  clashes.Edit(odd::switch_::EOF_).set_class(6).set_value_("text");
  ASSERT_TRUE(Deliver());

  EXPECT_TRUE((mirror_.Collection<wide::Wide>().Find(wide_id)->ToValue() ==
               wide::mb::Wide{.f500 = -1, .f999 = -2, .last = "end"}));
  EXPECT_EQ(mirror_.Collection<names::new_::Empty>().size(), 1);
  const auto clash = *mirror_.Collection<names::new_::Clash>().Find(odd::switch_::EOF_);
  EXPECT_EQ(clash.Id(), clash_id);
  EXPECT_EQ(clash.Id_(), 5);
  EXPECT_EQ(clash.class_(), 6);
  EXPECT_TRUE(clash.has_value_());
  EXPECT_FALSE(clash.has_value());
}

}  // namespace
}  // namespace mirrorbus::test
