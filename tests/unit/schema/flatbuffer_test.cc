// Ordinary FlatBuffers, checked against flatc's code in the same translation unit.
#include "lib/values/flatbuffer.h"

#include "tests/unit/schema/random_values.h"
#include "tests/unit/schema/schema_text.h"
#include "zoo_generated.h"

namespace mirrorbus::test {
namespace {

using ::testing::HasSubstr;
using zoo::mb::Animal;

class FlatBuffer : public ::testing::Test {
 protected:
  std::vector<uint8_t> Written(const Animal& animal) const {
    return Must(values::NestedToFlatBuffer(*type_, 0, Nested(animal)));
  }
  static bool Verifies(const std::vector<uint8_t>& buffer) {
    flatbuffers::Verifier verifier(buffer.data(), buffer.size());
    return zoo::VerifyAnimalBuffer(verifier);
  }
  absl::StatusOr<std::vector<uint8_t>> Finish(flatbuffers::Offset<zoo::Animal> root) {
    builder_.Finish(root);
    return values::FlatBufferToNested(*type_, 0, {builder_.GetBufferPointer(), builder_.GetSize()});
  }

  const schema::TypePtr type_ = Must(schema::ReadDescriptor(Traits<zoo::Animal>::Descriptor()));
  flatbuffers::FlatBufferBuilder builder_;
};

TEST_F(FlatBuffer, AnIdentifierMayHaveAZeroByte) {
  schema::EntityType draft = *TypeFrom("table T { x:int; }");
  draft.file_identifier = std::string("A\0BC", 4);
  const auto buffer = Must(values::NestedToFlatBuffer(*Must(schema::BuildType(draft)), 0, {}));
  EXPECT_EQ(std::string(buffer.begin() + 4, buffer.begin() + 8), draft.file_identifier);
}

TEST_F(FlatBuffer, FlatcReadsWhatWeWrite) {
  const auto buffer = Written({.name = "emu",
                               .u16 = 7,
                               .maybe_int = 0,
                               .grid = {.cells = {1, 2, 3}, .inner = {.wide = 2.5}},
                               .title = "",
                               .bytes = {{1, 2, 3}},
                               .gifts = {{{}, zoo::mb::Gift::FromSpot({.z = 4})}},
                               .rough_pos = {.y = 0.26F}});
  ASSERT_TRUE(Verifies(buffer));
  const zoo::Animal& animal = *zoo::GetAnimal(buffer.data());
  EXPECT_EQ(animal.name()->str(), "emu");
  EXPECT_EQ(animal.u16(), 7);
  EXPECT_EQ(animal.u8(), 255);
  EXPECT_EQ(animal.maybe_int().value_or(1), 0);
  EXPECT_FALSE(animal.maybe_bool().has_value());
  EXPECT_EQ(animal.pos()->x(), 0);
  EXPECT_EQ(animal.grid()->cells()->Get(2), 3);
  EXPECT_EQ(animal.grid()->inner().wide(), 2.5);
  EXPECT_EQ(animal.title()->size(), 0);
  EXPECT_EQ(animal.words(), nullptr);
  EXPECT_EQ((animal.bytes()->data() - buffer.data()) % 16, 0);
  EXPECT_EQ(animal.gifts()->GetAs<parts::Vec3>(1)->z(), 4);
  EXPECT_EQ(animal.rough_pos()->y(), 0.25F);
}

TEST_F(FlatBuffer, RandomValuesSurviveFlatcsObjectApi) {
  for (int seed = 0; seed < 100; ++seed) {
    const auto animal = RandomValues(seed, /*with_empties=*/false).Make<Animal>();
    const auto ours = Written(animal);
    ASSERT_TRUE(Verifies(ours)) << seed;
    builder_.Clear();
    const auto object = zoo::UnPackAnimal(ours.data());
    ASSERT_EQ(Must(Finish(zoo::Animal::Pack(builder_, object.get()))), Nested(animal)) << seed;
  }
}

TEST_F(FlatBuffer, RandomValuesReadBackAtAnyAlignment) {
  for (int seed = 0; seed < 100; ++seed) {
    const auto animal = RandomValues(seed).Make<Animal>();
    auto buffer = Written(animal);
    ASSERT_TRUE(Verifies(buffer)) << seed;
    buffer.insert(buffer.begin(), 0);
    ASSERT_EQ(Must(values::FlatBufferToNested(*type_, 0, schema::Bytes(buffer).subspan(1))),
              Nested(animal))
        << seed;
  }
}

TEST_F(FlatBuffer, DamageIsRefusedOrGivesAValidValue) {
  RandomValues random(3);
  int refused = 0;
  for (int i = 0; i < 30; ++i) {
    const auto animal = random.Make<Animal>();
    const auto buffer = Written(animal);
    const auto nested = Nested(animal);
    for (int j = 0; j < 50; ++j) {
      const auto read = values::FlatBufferToNested(*type_, 0, random.Damaged(buffer));
      const auto written = values::NestedToFlatBuffer(*type_, 0, random.Damaged(nested));
      refused += static_cast<int>(!read.ok() && !written.ok());
      ASSERT_TRUE(!read.ok() ||
                  schema::CheckNested(*type_, FieldNamed(*type_, "mate"), *read).ok());
      ASSERT_TRUE(!written.ok() || Verifies(*written));
    }
  }
  EXPECT_GT(refused, 30);
  EXPECT_FALSE(values::FlatBufferToNested(*type_, 0, {}).ok());
}

TEST_F(FlatBuffer, SharedPartsCannotMultiplyWithoutEnd) {
  const auto name = builder_.CreateString(std::string(1000, 'x'));
  std::vector<flatbuffers::Offset<zoo::Animal>> twins;
  for (int level = 0; level < 40; ++level) {
    const auto young = builder_.CreateVector(twins);
    zoo::AnimalBuilder animal(builder_);
    animal.add_name(name);
    animal.add_young(young);
    twins.assign(2, animal.Finish());
  }
  EXPECT_THAT(Message(Finish(twins[0]).status()), HasSubstr("repeats its own parts"));
}

TEST_F(FlatBuffer, DepthIsLimited) {
  const auto name = builder_.CreateString("x");
  flatbuffers::Offset<zoo::Animal> chain;
  for (int tables = 0; tables <= schema::kMaxDepth; ++tables) {
    zoo::AnimalBuilder animal(builder_);
    animal.add_name(name);
    animal.add_mate(chain);
    chain = animal.Finish();
  }
  EXPECT_THAT(Message(Finish(chain).status()), HasSubstr("64 deep"));
}

TEST_F(FlatBuffer, ARequiredFieldIsDemandedOnTheWayInAndSuppliedOnTheWayOut) {
  EXPECT_THAT(Message(Finish(builder_.EndTable(builder_.StartTable())).status()),
              HasSubstr("zoo.Animal.name: it is required"));
  EXPECT_TRUE(Verifies(Must(values::NestedToFlatBuffer(*type_, 0, {}))));
}

}  // namespace
}  // namespace mirrorbus::test
