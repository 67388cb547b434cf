// The stored form of a quaternion, and the schemas that may ask for it.
#include "mirrorbus/detail/quaternion.h"

#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "schemas/descriptor/numbers.h"
#include "schemas/descriptor/stored_form.h"
#include "tests/unit/schema/schema_text.h"

namespace mirrorbus::test {
namespace {

using schema::QuaternionComponents;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kQuatStruct[] = "struct Q { x:float; y:float; z:float; w:float; }\n";
constexpr auto kDefaultQuaternion =
    schema::Quantiser::ForQuaternion(schema::kDefaultQuaternionPrecision);

schema::TypePtr TypeWithQuat(const std::string& attributes) {
  return TypeFrom(absl::StrCat(kQuatStruct, "table T { q:Q ", attributes, "; }"));
}

std::vector<uint8_t> StoredQuaternion(const QuaternionComponents& value,
                                      const schema::Quantiser& quantiser = kDefaultQuaternion) {
  std::vector<uint8_t> stored(schema::QuaternionSize(quantiser), 0xEE);
  schema::PackQuaternion(quantiser, value, stored.data());
  return stored;
}

QuaternionComponents QuaternionReadBack(const QuaternionComponents& value) {
  return schema::UnpackQuaternion(kDefaultQuaternion, StoredQuaternion(value).data());
}

// Of unit length. In most, several components are within a few steps of being the largest.
QuaternionComponents RandomRotation(std::mt19937_64& random, double precision) {
  const auto signed_unit = [&] { return static_cast<double>(random() >> 11) * 0x1p-52 - 1; };
  const uint64_t near_largest = random();
  const double spread = static_cast<double>(random() % 4) * precision;
  QuaternionComponents value;
  double square = 0;
  for (size_t i = 0; i < value.size(); ++i) {
    value[i] = signed_unit();
    if ((near_largest >> i & 1) != 0)
      value[i] = std::copysign(1, value[i]) + spread * signed_unit();
    square += value[i] * value[i];
  }
  for (double& component : value) component /= std::sqrt(square);
  return value;
}

TEST(Quaternion, IsTheOmittedPlaceAndThreeCodes) {
  EXPECT_EQ(kDefaultQuaternion.max_code(), 1018) << "10 bits";
  // 509, 509 + 432 and 509.
  EXPECT_THAT(StoredQuaternion({0, 0.6, 0, 0.8}), ElementsAre(3, 0xFD, 1, 0xAD, 3, 0xFD, 1));
  EXPECT_THAT(StoredQuaternion({0.6, -0.8, 0, 0}, schema::Quantiser::ForQuaternion(0.01)),
              ElementsAre(1, 71 - 60, 71, 71));
}

TEST(Quaternion, IsFourNumbersThatFramesSendAsBits) {
  const auto type = TypeWithQuat("(quaternion)");
  EXPECT_THAT(type->columns[0].number_sizes, ElementsAre(1, 2, 2, 2));
  EXPECT_TRUE(schema::HasCodes(type->columns[0]));
  EXPECT_THAT(TypeWithQuat("(quaternion, precision: 0.000001)")->columns[0].number_sizes,
              ElementsAre(1, 3, 3, 3));
}

TEST(Quaternion, ZerosHalvesAndEachIdentityAreExact) {
  const std::vector<QuaternionComponents> exact = {
      {0, 0, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}, {0.5, -0.5, 0.5, -0.5}};
  for (const QuaternionComponents& value : exact) EXPECT_EQ(QuaternionReadBack(value), value);
  EXPECT_THAT(StoredQuaternion({0, -0.0, 0, 0}), ::testing::Each(0));
  EXPECT_THAT(StoredQuaternion({1, NAN, 0, 0}), ::testing::Each(0));
  EXPECT_THAT(StoredQuaternion({1, 0, INFINITY, 0}), ::testing::Each(0));
}

TEST(Quaternion, AnyLengthAndEitherSignGiveOneForm) {
  for (const double length : {-1.0, 1.001, 50.0, -1e300, 1e-300}) {
    EXPECT_EQ(StoredQuaternion({0.1 * length, -0.7 * length, 0.5 * length, 0.5 * length}),
              StoredQuaternion({0.1, -0.7, 0.5, 0.5}))
        << length;
  }
}

TEST(Quaternion, ReadsBackWithinTwoStepsAndThenKeepsItsBytes) {
  std::mt19937_64 random(1);
  for (const double precision : {0.1, 0.03, schema::kDefaultQuaternionPrecision, 1e-3, 1e-6}) {
    const schema::Quantiser quantiser = Must(schema::MakeQuaternionQuantiser(precision));
    for (int round = 0; round < 10000; ++round) {
      const QuaternionComponents value = RandomRotation(random, precision);
      const std::vector<uint8_t> stored = StoredQuaternion(value, quantiser);
      QuaternionComponents read = schema::UnpackQuaternion(quantiser, stored.data());
      const double sign = std::copysign(1, value[stored[0]]);
      double square = 0;
      for (size_t i = 0; i < read.size(); ++i) {
        ASSERT_NEAR(read[i], sign * value[i], 2 * precision) << precision << ", " << round;
        square += read[i] * read[i];
      }
      ASSERT_NEAR(square, 1, 1e-12) << precision << ", " << round;
      ASSERT_EQ(StoredQuaternion(read, quantiser), stored) << precision << ", " << round;
      for (double& component : read) component = static_cast<float>(component);
      ASSERT_EQ(StoredQuaternion(read, quantiser), stored) << precision << ", " << round;
    }
  }
}

TEST(Quaternion, BytesThatNoWriterMakesAreNotCanonicalAndReadAsFinite) {
  const auto type = TypeWithQuat("(quaternion, precision: 0.01)");
  const schema::Type& field = type->fields[0].type;
  using Stored = std::array<uint8_t, 4>;
  for (const Stored& good : {Stored{0, 0, 0, 0}, Stored{3, 71, 71, 71}})
    EXPECT_TRUE(schema::IsCanonical(*type, field, good.data()));
  for (const Stored& bad : {Stored{4, 71, 71, 71}, Stored{1, 0, 0, 0}, Stored{0, 160, 71, 71},
                            Stored{255, 255, 255, 255}}) {
    EXPECT_FALSE(schema::IsCanonical(*type, field, bad.data()));
    for (const double component : schema::UnpackQuaternion(*field.quantiser, bad.data()))
      EXPECT_LE(std::abs(component), 1);
  }
}

TEST(Quaternion, ASchemaThatMisusesItIsToldTheFieldAndTheCause) {
  const std::string structs =
      absl::StrCat(kQuatStruct, "struct V { v:[float:3]; } struct Mixed { v:V; w:double; }",
                   "struct Counted { q:Q; n:int; } table N { n:int; }\n");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"float (quaternion)", "a struct of four floats or of four doubles"},
      {"[float] (quaternion)", "a struct of four floats"},
      {"V (quaternion)", "a struct of four floats"},
      {"Mixed (quaternion)", "a struct of four floats"},
      {"Counted (quaternion)", "a struct of four floats"},
      {"N (quaternion)", "a struct of four floats"},
      {"Q (quaternion: 0.01)", "takes no value"},
      {"Q (quaternion, min: -1, max: 1, precision: 0.01)", "takes no min"},
      {"Q (quaternion, clamp)", "takes no clamp"},
      {"Q (quaternion, precision: 0.5)", "from 0.000001 to 0.1, not 0.5"},
      {"Q (quaternion, precision: 1e-7)", "from 0.000001 to 0.1"},
      {"Q (quaternion, precision: \"nan\")", "from 0.000001 to 0.1"},
      {"Q (quaternion, precision: \"fine\")", "precision must be a number"},
      {"Q (quaternion, key)", "a key cannot be quantised"}};
  for (const auto& [field, cause] : cases) {
    EXPECT_THAT(
        Message(ParseText(absl::StrCat(structs, "table T { q:", field, "; }"), {"T"}).status()),
        AllOf(HasSubstr("test.fbs:3: error: T.q: "), HasSubstr(cause)));
  }
  for (const char* marked : {"struct S { q:Q (quaternion); }", "struct S (quaternion) { q:Q; }"}) {
    EXPECT_THAT(
        Message(ParseText(absl::StrCat(kQuatStruct, marked, "table T { s:S; }"), {"T"}).status()),
        HasSubstr("put quaternion on a field of a table"));
  }
}

TEST(Quaternion, ASchemaMayDeclareTheAttributeForFlatcOrForItsOwnUse) {
  const std::string declared =
      absl::StrCat("attribute \"quaternion\"; attribute \"precision\";", kQuatStruct);
  EXPECT_EQ(TypeFrom(declared + "table T { q:Q (quaternion, precision: \"0.01\"); }")->descriptor,
            TypeWithQuat("(quaternion, precision: 0.01)")->descriptor);
  EXPECT_FALSE(
      TypeFrom(declared + "table T { q:[float] (quaternion); }")->fields[0].type.quantiser);
  EXPECT_THAT(
      Message(ParseText(declared + "table T { q:Q (quaternion, precision: 2); }", {"T"}).status()),
      HasSubstr("precision must be"));
}

TEST(Quaternion, ADescriptorCannotPutItOnAnotherType) {
  schema::EntityType draft = *TypeFrom("struct V { v:[float:3]; } table T { v:V; }");
  schema::Field& field = draft.composites[0].fields[0];
  field.type.quantiser = kDefaultQuaternion;
  EXPECT_THAT(Message(schema::BuildType(draft).status()), HasSubstr("T.v: a quaternion must be"));
}

TEST(Quaternion, AddingItOrChangingItsPrecisionIsIncompatible) {
  const auto type = TypeWithQuat("(quaternion, precision: 0.01)");
  EXPECT_THAT(Message(schema::CheckCompatible(*type, *TypeWithQuat("(quaternion)"))),
              HasSubstr("T.q: the quantisation differs: `q:Q (id: 0, quaternion, precision: 0.01)` "
                        "against `q:Q (id: 0, quaternion)`"));
  for (const char* other :
       {"", "(min: -0.7071067811865476, max: 0.7071067811865476, precision: 0.01)"}) {
    EXPECT_THAT(Message(schema::CheckCompatible(*type, *TypeWithQuat(other))),
                HasSubstr("the quantisation differs"));
  }
  const auto wider =
      TypeFrom(absl::StrCat(kQuatStruct, "table T { q:Q (quaternion, precision: 0.01); n:int; }"));
  EXPECT_TRUE(Must(schema::MergeTypes(*type, *wider))->fields[0].type.is_quaternion());
}

}  // namespace
}  // namespace mirrorbus::test
