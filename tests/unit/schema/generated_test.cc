// Generated values and codecs, with no store behind them.
#include "names_mirrorbus.h"
#include "tests/unit/schema/random_values.h"
#include "tests/unit/schema/schema_text.h"
#include "wide_mirrorbus.h"

namespace mirrorbus::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;
using zoo::mb::Animal;
namespace odd = names::new_::mb;

template <class Tag>
schema::TypePtr TypeOf() {
  return Must(schema::ReadDescriptor(Traits<Tag>::Descriptor()));
}

template <class Tag>
void ExpectDefaultsAgree(const typename Traits<Tag>::Value& value) {
  const auto type = TypeOf<Tag>();
  detail::Record record;
  ASSERT_EQ(Message(Traits<Tag>::Encode(value, record)), "");
  for (size_t i = 0; i < type->fields.size(); ++i) {
    const schema::Field& field = type->fields[i];
    if (field.required) continue;
    std::optional<std::vector<uint8_t>> stored;
    if (const auto bytes = record.Get(i)) stored.emplace(bytes->begin(), bytes->end());
    EXPECT_EQ(stored, field.default_value) << field.name;
  }
}

odd::Strict CompleteStrict() {
  return {.item = parts::mb::Item{}, .choice = odd::Kind::FromText("")};
}

TEST(Generated, DefaultsAreThoseOfTheDescriptor) {
  ExpectDefaultsAgree<zoo::Animal>({});
  ExpectDefaultsAgree<names::new_::Clash>({});
  ExpectDefaultsAgree<names::new_::Empty>({});
  ExpectDefaultsAgree<names::new_::Strict>(CompleteStrict());
  ExpectDefaultsAgree<wide::Wide>({});
  EXPECT_EQ(Animal{}.i64, INT64_MIN);
  EXPECT_EQ(Animal{}.u64, UINT64_MAX);
  EXPECT_EQ(Animal{}.mood, parts::mb::Mood::Glad);
  EXPECT_EQ(odd::Strict{}.motto, "say \"why?\?/\"");
  EXPECT_EQ(odd::Clash{}.class_, 3);
  EXPECT_EQ(wide::mb::Wide{}.f999, 999);
}

TEST(Generated, FlagsCombine) {
  using parts::mb::Powers;
  Powers powers = Powers::Fly | Powers::Dig;
  EXPECT_EQ(static_cast<uint64_t>(powers), 0x8000000000000001);
  EXPECT_EQ(~powers, Powers::Swim);
  powers &= ~Powers::Fly;
  EXPECT_TRUE(!(powers & Powers::Fly));
}

TEST(Generated, WritesTheDocumentedEncoding) {
  EXPECT_THAT(Nested(parts::mb::Item{}), ElementsAre());
  EXPECT_THAT(Nested(parts::mb::Item{.label = "ax", .count = 2, .weight = 0}),
              ElementsAre(0, 2, 'a', 'x', 1, 4, 2, 0, 0, 0, 2, 5, 1, 0, 0, 0, 0));
  detail::Record record;
  const Animal animal = {.gifts = {{zoo::mb::Gift(), zoo::mb::Gift::FromNote("hi")}}};
  ASSERT_EQ(Message(Traits<zoo::Animal>::Encode(animal, record)), "");
  EXPECT_THAT(record.Get(static_cast<size_t>(zoo::mb::AnimalField::gifts)),
              Optional(ElementsAre(0, 3, 3, 'h', 'i')));
}

TEST(Generated, RandomValuesAreCanonicalAndReadBack) {
  const auto type = TypeOf<zoo::Animal>();
  for (int seed = 0; seed < 200; ++seed) {
    const auto animal = RandomValues(seed).Make<Animal>();
    const auto bytes = Nested(animal);
    ASSERT_EQ(Message(schema::CheckNested(*type, FieldNamed(*type, "mate"), bytes)), "") << seed;
    ASSERT_TRUE(codec::TableCodec<Animal>::Read(bytes, 1) == animal) << seed;
  }
}

TEST(Generated, DamagedValuesAreSafeToRead) {
  const auto type = TypeOf<zoo::Animal>();
  const schema::Field& mate = FieldNamed(*type, "mate");
  RandomValues random(2);
  int refused = 0;
  for (int i = 0; i < 40; ++i) {
    const auto sound = Nested(random.Make<Animal>());
    for (int j = 0; j < 50; ++j) {
      const auto damaged = random.Damaged(sound);
      if (!schema::CheckNested(*type, mate, damaged).ok()) ++refused;
      const auto rewritten = Nested(codec::TableCodec<Animal>::Read(damaged, 1));
      ASSERT_EQ(Message(schema::CheckNested(*type, mate, rewritten)), "");
    }
  }
  EXPECT_GT(refused, 400);
}

TEST(Generated, DepthIsLimitedAlikeEverywhere) {
  const auto type = TypeOf<zoo::Animal>();
  const schema::Field& mate = FieldNamed(*type, "mate");
  Animal chain;
  for (int tables = 1; tables < schema::kMaxDepth; ++tables) chain = Animal{.mate = chain};
  detail::Record record;
  ASSERT_EQ(Message(Traits<zoo::Animal>::Encode(chain, record)), "");
  const auto deepest = Nested(*chain.mate);
  EXPECT_EQ(Message(schema::CheckNested(*type, mate, deepest)), "");
  EXPECT_TRUE(codec::TableCodec<Animal>::Read(deepest, 1) == *chain.mate);

  EXPECT_THAT(Message(Traits<zoo::Animal>::Encode({.mate = chain}, record)), HasSubstr("64 deep"));
  std::vector<uint8_t> deeper;
  schema::NestedWriter(deeper).AppendField(mate.id, deepest);
  EXPECT_THAT(Message(schema::CheckNested(*type, mate, deeper)), HasSubstr("64 deep"));
}

TEST(Generated, RequiredTablesAndUnionsMustBeThere) {
  detail::Record record;
  const auto encode = [&](const odd::Strict& value) {
    return Message(Traits<names::new_::Strict>::Encode(value, record));
  };
  odd::Strict value = CompleteStrict();
  value.inner = CompleteStrict();
  EXPECT_EQ(encode(value), "");
  value.inner->choice = {};
  EXPECT_THAT(encode(value), HasSubstr("required field choice"));
  EXPECT_THAT(encode({}), HasSubstr("required field item"));
}

}  // namespace
}  // namespace mirrorbus::test
