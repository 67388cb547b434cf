#include <cmath>
#include <functional>

#include "schemas/descriptor/stored_form.h"
#include "tests/unit/schema/random_values.h"
#include "tests/unit/schema/schema_text.h"

namespace mirrorbus::test {
namespace {

using schema::EntityType;
using schema::Storage;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::Pair;

schema::TypePtr AnimalType() {
  return Must(schema::ReadDescriptor(Traits<zoo::Animal>::Descriptor()));
}

TEST(Descriptor, IgnoresCommentsOrderAndUnreachableTypes) {
  const auto plain = TypeFrom("table A { x:int; } table B {} table T { a:A; b:B; }");
  const auto dressed = TypeFrom(
      "enum Unused:int { U }\n/// Said.\ntable T { b:B (id: 1); a:A (id: 0); }"
      "table B {} table A { x:int32 = 0; }");
  EXPECT_EQ(plain->descriptor, dressed->descriptor);
}

TEST(Descriptor, GivesEachFieldItsStorage) {
  const auto type = AnimalType();
  const auto storage = [&](const char* name) {
    return std::pair(FieldNamed(*type, name).storage, FieldNamed(*type, name).size);
  };
  EXPECT_THAT(storage("u16"), Pair(Storage::kFixed, 2));
  EXPECT_THAT(storage("maybe_int"), Pair(Storage::kFixed, 5));
  EXPECT_THAT(storage("grid"), Pair(Storage::kFixed, 80));
  EXPECT_THAT(storage("rough"), Pair(Storage::kFixed, 2));
  EXPECT_THAT(storage("rough_pos"), Pair(Storage::kFixed, 6));
  EXPECT_THAT(storage("rough_maybe"), Pair(Storage::kFixed, 4));
  EXPECT_THAT(storage("rough_path"), Pair(Storage::kVector, 3));
  EXPECT_THAT(storage("pads"), Pair(Storage::kVector, 32));
  EXPECT_THAT(storage("title"), Pair(Storage::kString, 0));
  EXPECT_THAT(storage("words"), Pair(Storage::kNested, 0));
  EXPECT_THAT(storage("gift"), Pair(Storage::kNested, 0));
  EXPECT_THAT(FieldNamed(*type, "u16").default_value, Optional(ElementsAre(100, 0)));
  EXPECT_THAT(FieldNamed(*type, "rough_mixed").default_value, Optional(ElementsAre(100, 100, 100)));
  EXPECT_EQ(FieldNamed(*type, "mood").id, FieldNamed(*type, "f64").id + 2);
  EXPECT_EQ(type->key, 0);
}

TEST(Descriptor, RefusesWhatNoSchemaCouldSay) {
  const auto sound = TypeFrom(
      "struct S { a:int; } enum E:byte { A } union U { T } table T { s:S; e:E; u:U; b:bool; }");
  enum { kTable, kStruct, kUnion };
  const std::vector<std::pair<std::function<void(EntityType&)>, std::string>> cases = {
      {[](auto& t) { t.composites.clear(); }, "must be a table"},
      {[](auto& t) { t.composites[kTable].fields[0].type.index = 9; }, "not defined"},
      {[](auto& t) { t.composites[kTable].fields[0].type.index = kUnion; }, "not defined"},
      {[](auto& t) { t.composites[kTable].fields[1].type.index = -2; }, "not defined"},
      {[](auto& t) { t.composites[kTable].fields[1].id = 0; }, "order of id"},
      {[](auto& t) { t.composites[kTable].fields[2].id = 2; }, "for its tag"},
      {[](auto& t) { t.composites[kTable].fields[3].name = "s"; }, "named twice"},
      {[](auto& t) { t.composites[kTable].fields[3].name = "\"\n"; }, "a name must be"},
      {[](auto& t) {
         t.composites[kTable].fields[3].default_value = {{2, 0}};
       },
       "bad default"},
      {[](auto& t) { t.composites[kTable].fields[3].default_value.reset(); }, "bad default"},
      {[](auto& t) { t.composites[kTable].fields[0].type.quantiser.emplace(0, 9, 1); }, "floats"},
      {[](auto& t) { t.composites[kStruct].fields[0].type = t.fields[0].type; }, "themselves"},
      {[](auto& t) { t.composites[kStruct].fields[0].type.array_length = 20000; }, "65,535"},
      {[](auto& t) { t.composites[kStruct].fields.clear(); }, "cannot be empty"},
      {[](auto& t) { t.composites[kStruct].alignment = 3; }, "bad alignment"},
      {[](auto& t) { t.composites[kUnion].fields[0].type = t.fields[2].type; }, "a union holds"},
      {[](auto& t) { t.enums[0].values[0].value = 200; }, "does not fit"},
      {[](auto& t) { t.key = 0; }, "a key must be"},
      {[](auto& t) { t.file_identifier = "AB"; }, "four bytes"}};
  EXPECT_EQ(Must(schema::BuildType(*sound))->descriptor, sound->descriptor);
  for (const auto& [spoil, cause] : cases) {
    EntityType draft = *sound;
    spoil(draft);
    EXPECT_THAT(Message(schema::BuildType(draft).status()), HasSubstr(cause));
  }
}

TEST(Descriptor, ASmallOneCannotAskForMuchMemory) {
  std::string text = "struct Big { bytes:[ubyte:60000]; } table T {";
  for (int i = 0; i < 20; ++i) text += " f" + std::to_string(i) + ":Big;";
  EXPECT_THAT(Message(ParseText(text + "}", {"T"}).status()), HasSubstr("1 MiB"));
}

TEST(Descriptor, DamagedOnesAreRefusedOrSafeToUse) {
  const auto sound = AnimalType();
  EXPECT_FALSE(schema::ReadDescriptor({}).ok());
  RandomValues random(1);
  const auto value = Nested(random.Make<zoo::mb::Animal>());
  int accepted = 0;
  constexpr int kTries = 1500;
  for (int i = 0; i < kTries; ++i) {
    const auto type = schema::ReadDescriptor(random.Damaged(sound->descriptor));
    if (!type.ok()) continue;
    ++accepted;
    for (const schema::Field& field : (*type)->fields) {
      schema::CheckNested(**type, field, value).IgnoreError();
    }
    const bool compatible = schema::CheckCompatible(*sound, **type).ok();
    ASSERT_EQ(schema::CheckCompatible(**type, *sound).ok(), compatible) << i;
    ASSERT_EQ(schema::MergeTypes(*sound, **type).ok(), compatible) << i;
  }
  EXPECT_GT(accepted, 20);
  EXPECT_LT(accepted, kTries / 2);
}

TEST(Quantiser, RoundsClampsAndTakesNanAsZero) {
  const auto quantiser = Must(schema::MakeQuantiser(-1000, 1000, 0.05));
  const auto stored = [&](double value) { return quantiser.Decode(quantiser.Encode(value)); };
  EXPECT_EQ(quantiser.size(), 2);
  EXPECT_EQ(stored(0.16), 0.15);
  EXPECT_EQ(stored(-0.18), -0.2);
  EXPECT_EQ(stored(1e9), 1000);
  EXPECT_EQ(stored(-INFINITY), -1000);
  EXPECT_EQ(stored(NAN), 0);
  for (uint32_t code = 0; code <= quantiser.max_code(); ++code) {
    ASSERT_EQ(quantiser.Encode(static_cast<float>(quantiser.Decode(code))), code);
  }
  EXPECT_EQ(Must(schema::MakeQuantiser(0, 255, 1)).size(), 1);
  EXPECT_EQ(Must(schema::MakeQuantiser(0, 256, 1)).size(), 2);
  EXPECT_EQ(Must(schema::MakeQuantiser(0, UINT32_MAX, 1)).Encode(INFINITY), UINT32_MAX);
}

TEST(CheckNested, AcceptsOnlyTheOneFormOfAValue) {
  const auto type = TypeFrom(
      "struct S { a:byte; b:short; } union U { S } "
      "table N { n:ubyte = 7; ok:bool; s:S; u:U; v:[short]; } table T { n:N; }");
  const auto check = [&](const std::vector<uint8_t>& value) {
    return Message(schema::CheckNested(*type, type->fields[0], value));
  };
  EXPECT_EQ(check({}), "");
  EXPECT_EQ(check({0, 1, 8, 1, 1, 1, 2, 4, 1, 0, 2, 0}), "");
  EXPECT_EQ(check({4, 3, 9, 1, 2, 99, 1, 5}), "") << "an unknown member, and an unknown field";
  EXPECT_THAT(check({0, 1, 7}), HasSubstr("T.n: a default is written out"));
  EXPECT_THAT(check({0, 2, 8, 8}), HasSubstr("wrong size"));
  EXPECT_THAT(check({1, 1, 2}), HasSubstr("bad bool"));
  EXPECT_THAT(check({2, 4, 1, 1, 2, 0}), HasSubstr("padding"));
  EXPECT_THAT(check({4, 1, 0}), HasSubstr("no tag"));
  EXPECT_THAT(check({5, 1, 0}), HasSubstr("inside an element"));
  EXPECT_THAT(check({1, 1, 1, 0, 1, 8}), HasSubstr("bad id or length"));
  EXPECT_THAT(check({0, 0x81, 0, 8}), HasSubstr("bad id or length"));
  EXPECT_THAT(check({0, 2, 8}), HasSubstr("bad id or length"));
  EXPECT_THAT(check({0}), HasSubstr("bad id or length"));
}

}  // namespace
}  // namespace mirrorbus::test
