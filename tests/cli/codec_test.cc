// Entities from JSON to their stored form and back.
#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/json/json_bytes.h"
#include "bindings/cli/json/json_number.h"
#include "flatbuffers/flexbuffers.h"
#include "schemas/generator/parse/parse_schema.h"
#include "tests/cli/program.h"

namespace mirrorbus::cli {
namespace {

using nlohmann::json;

constexpr char kSchema[] = R"(
  enum Race : byte { None = -1, Elf, Orc }
  enum Flags : ulong (bit_flags) { A, B, Top = 63 }
  struct Pair { a:short; b:bool; }
  struct Grid { cells:[Pair:2]; races:[Race:2]; }
  struct Vec2 { x:float; y:float; }
  struct Quat { w:float; x:float; y:float; z:float; }
  table Leaf { n:int = 7; tag:string (required); maybe:int = null; }
  union Thing { Leaf, Pair, Note:string }
  table All {
    i8:byte; u8:ubyte; i64:long; u64:ulong; f:float; d:double; yes:bool = true;
    maybe:short = null; race:Race = Orc; flags:Flags; grid:Grid; text:string; old:int (deprecated);
    numbers:[ushort]; texts:[string]; pairs:[Pair]; races:[Race];
    leaf:Leaf; leaves:[Leaf]; next:All; thing:Thing; things:[Thing];
    at:Vec2 (min: -10, max: 10, precision: 0.25);
    levels:[float] (min: 0, max: 1, precision: 0.1);
    inner:[ubyte] (nested_flatbuffer: "Leaf"); self:[ubyte] (nested_flatbuffer: "All");
    flex:[ubyte] (flexbuffer); hashed:uint (hash: "fnv1a_32");
    turn:Quat (quaternion);
  }
  root_type All;
)";

class CodecTest : public testing::Test {
 protected:
  // The entity as it is written after being read, or else the error.
  std::string Convert(const std::string& text) const {
    JsonDocument document;
    const absl::StatusOr<Json> object = document.Parse(text);
    detail::Record record;
    const absl::Status status =
        object.ok() ? ReadEntity(*type_, *object, FieldsGiven::kAll, record) : object.status();
    if (!status.ok()) return std::string(status.message());
    const auto stored = [&](size_t index) {
      const schema::Field& field = type_->fields[index];
      const auto value =
          record.IsSet(index) ? record.Get(index) : detail::MaybeBytes(field.default_value);
      if (value && field.storage == schema::Storage::kNested) {
        EXPECT_EQ(schema::CheckNested(*type_, field, *value), absl::OkStatus());
      }
      return value;
    };
    std::string out;
    WriteEntity(*type_, stored, out);
    return out;
  }

  // Both are members of an object. The output is also strict, and reads back as itself.
  void ExpectBecomes(const std::string& given, const std::string& written) const {
    const std::string out = Convert("{" + given + "}");
    ASSERT_TRUE(json::accept(out)) << given << " gave " << out;
    EXPECT_TRUE(test::Has("," + out.substr(1, out.size() - 2) + ",", {"," + written + ","}));
    EXPECT_EQ(Convert(out), out);
  }
  void ExpectKept(const std::string& members) const { ExpectBecomes(members, members); }
  void ExpectRefused(const std::string& members, const std::string& cause) const {
    const std::string out = Convert("{" + members + "}");
    EXPECT_FALSE(json::accept(out)) << members;
    EXPECT_TRUE(test::Has(out, {cause}));
  }

  test::ScratchFolder folder_;
  schema::TypePtr type_ = schema::ParseSchema(folder_.Write("all.fbs", kSchema)).value().types[0];
};

TEST_F(CodecTest, WritesEveryScalarAndLeavesOutWhatIsAbsent) {
  EXPECT_EQ(Convert(R"({"text":null,"leaf":null,"race":null})"),
            R"({"i8":0,"u8":0,"i64":0,"u64":0,"f":0,"d":0,"yes":true,"maybe":null,"race":"Orc",)"
            R"("flags":0,"thing_type":"NONE","hashed":0})");
  EXPECT_EQ(Convert(R"({"at":null})"), Convert("{}"));
  ExpectKept(R"("at":{"x":0,"y":0})");
  ExpectKept(R"("text":"","numbers":[],"texts":[],"pairs":[],"races":[])");
  ExpectKept(R"("maybe":0)");
}

TEST_F(CodecTest, IntegersAreExactOrRefused) {
  ExpectKept(R"("i8":-128,"u8":255,"i64":-9223372036854775808,"u64":18446744073709551615)");
  ExpectKept(R"("i64":9007199254740993)");
  ExpectBecomes(R"("i8":1.20e2,"u8":-0,"i64":"-5","u64":9007199254740993.0)",
                R"("i8":120,"u8":0,"i64":-5,"u64":9007199254740993)");
  ExpectRefused(R"("i8":128)", "field i8: 128 is out of range (-128 to 127)");
  for (const char* members : {R"("i8":-129)", R"("u8":-1)", R"("u64":18446744073709551616)",
                              R"("i64":-9223372036854775809)", R"("u64":1e20)", R"("u8":1e300)"}) {
    ExpectRefused(members, "out of range");
  }
  for (const char* members : {R"("u8":1.5)", R"("u8":1e-1)", R"("u8":true)", R"("u8":"")",
                              R"("u8":"1,000")", R"("u8":[1])"}) {
    ExpectRefused(members, "expected a whole number");
  }
  ExpectRefused(R"("yes":2)", "true or false");
}

TEST_F(CodecTest, AQuaternionIsNormalisedOrRefused) {
  ExpectKept(R"("turn":{"w":0,"x":0,"y":0,"z":0})");
  ExpectBecomes(R"("turn":{"w":-4,"x":0,"y":3,"z":0})", R"("turn":{"w":0.8,"x":0,"y":-0.6,"z":0})");
  ExpectRefused(R"("turn":{"w":1,"x":"nan","y":0,"z":0})",
                "field turn.x: \"nan\" is out of range (a quaternion must be finite)");
}

TEST_F(CodecTest, FloatsAreRoundedOnceAndWrittenShort) {
  ExpectKept(R"("f":0.1,"d":0.30000000000000004)");
  ExpectKept(R"("f":"nan","d":"-inf")");
  ExpectBecomes(R"("f":-0,"d":-0.0)", R"("f":-0.0,"d":-0.0)");
  ExpectKept(R"("f":3.4028235e+38,"d":5e-324)");
  // Just above the midpoint of two floats; by way of a double it would round down.
  ExpectBecomes(R"("f":1.00000005960464477539062500000001)", R"("f":1.0000001)");
  ExpectBecomes(R"("f":1e-60)", R"("f":0)");
  ExpectRefused(R"("f":3.5e38)", "field f: 3.5e38 is out of range");
  ExpectRefused(R"("d":1e999)", R"(after "d")");
  ExpectRefused(R"("f":"1,5")", "expected a number");
}

TEST(JsonNumberTest, EveryFloatReadsBackWithTheSameBits) {
  std::mt19937_64 random(1);
  JsonDocument document;
  const auto parse = [&](auto number) {
    std::string text;
    AppendNumber(number, text);
    return document.Parse(text).value();
  };
  for (int i = 0; i < 20000; ++i) {
    const uint64_t bits = random();
    const auto wide = std::bit_cast<double>(bits);
    const auto narrow = std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (std::isnan(wide) || std::isnan(narrow)) continue;
    ASSERT_EQ(std::bit_cast<uint64_t>(ReadDouble(parse(wide)).value()), bits);
    ASSERT_EQ(std::bit_cast<uint32_t>(ReadFloat(parse(narrow)).value()), bits & UINT32_MAX);
  }
}

TEST_F(CodecTest, EnumsGoByNameWhereNamesCanSayThem) {
  ExpectKept(R"("race":"None","flags":"A Top")");
  ExpectBecomes(R"("race":0,"flags":3)", R"("race":"Elf","flags":"A B")");
  ExpectKept(R"("race":9,"flags":5)");
  ExpectKept(R"("races":["Orc",-2])");
  ExpectRefused(R"("race":"Hobbit")", "None, Elf, Orc");
  ExpectRefused(R"("race":"Elf Orc")", "one name");
}

TEST_F(CodecTest, StructsNeedEveryFieldAndElement) {
  ExpectKept(R"("grid":{"cells":[{"a":-1,"b":true},{"a":2,"b":false}],"races":["Orc","None"]})");
  ExpectRefused(R"("pairs":[{"a":1,"b":true},{"a":1}])", "field pairs[1].b: it is missing");
  ExpectRefused(R"("grid":{"cells":[],"races":[0,0]})", "expected 2 elements, not 0");
}

TEST_F(CodecTest, StringsThatAreNotUtf8StayStrictAndWhole) {
  ExpectKept(R"("text":"\"\\\n\u0000\u001f é𝌆")");
  ExpectKept(R"("texts":["a",{"$bytes":[255,97]},{"$bytes":[237,160,128]},{"$bytes":[226,130]}])");
  ExpectBecomes(R"("text":{"$bytes":[104,105]})", R"("text":"hi")");
  ExpectRefused(R"("text":"\ud800")", "surrogate");
  ExpectRefused(R"("text":5)", "expected a string");
}

TEST_F(CodecTest, TablesAndUnionsNest) {
  ExpectBecomes(R"("leaves":[{"tag":"a"},{"maybe":0,"tag":"","n":0}])",
                R"("leaves":[{"n":7,"tag":"a","maybe":null},{"n":0,"tag":"","maybe":0}])");
  ExpectBecomes(R"("thing":"hi","thing_type":3)", R"("thing_type":"Note","thing":"hi")");
  ExpectKept(R"("things_type":["Pair","NONE","Leaf","Note",9],)"
             R"("things":[{"a":1,"b":true},null,{"n":1,"tag":"t","maybe":2},"",{"$bytes":[1]}])");
  ExpectRefused(R"("next":{"leaf":{}})", "field next.leaf.tag: it is required");
  ExpectRefused(R"("thing":"hi")", "needs \"thing_type\"");
  ExpectRefused(R"("thing_type":"Note")", "no value");
  ExpectRefused(R"("thing_type":"NONE","thing":"hi")", "NONE takes no value");
  ExpectRefused(R"("thing_type":"Cat","thing":{})", "Leaf, Pair, Note");
  ExpectRefused(R"("things_type":["Note"],"things":[])", "one for each type");
}

TEST_F(CodecTest, UnknownAndRepeatedFieldsAreRefused) {
  ExpectRefused(R"("leaf":{"tag":"a","colour":1})",
                R"(field leaf: unknown field "colour" in Leaf)");
  ExpectRefused(R"("leaf_type":1)", "unknown field");
  ExpectRefused(R"("old":1)", "deprecated");
  ExpectRefused(R"("u8":1,"i8":1,"u8":1)", R"("u8" is given twice)");
}

std::string Nest(const std::string& field, int levels) {
  std::string members = R"("u8":77)";
  for (int i = 0; i < levels; ++i) members.insert(0, "\"" + field + "\":{").append("}");
  return members;
}

TEST_F(CodecTest, DepthIsLimited) {
  ExpectBecomes(Nest("next", 63), R"("u8":77)");
  ExpectRefused(Nest("next", 64), "more than 64 deep");
  ExpectRefused(R"("flex":)" + std::string(100000, '['), "more than 1024 deep");
  const std::string deep = Convert("{" + Nest("self", 6) + "}");
  EXPECT_TRUE(test::Has(deep, {R"("self":{"$bytes":)"}));
  EXPECT_EQ(Convert(deep), deep);
}

TEST_F(CodecTest, QuantisedValuesAreRoundedButNotClamped) {
  ExpectBecomes(R"("at":{"x":1.3,"y":-10},"levels":[0.26,1])",
                R"("at":{"x":1.25,"y":-10},"levels":[0.3,1])");
  ExpectRefused(R"("at":{"x":0,"y":10.1})", "field at.y: 10.1 is out of range (-10 to 10)");
  ExpectRefused(R"("levels":["nan"])", "out of range");
}

TEST_F(CodecTest, AttributedFieldsTakeFlatcsForms) {
  ExpectKept(R"("inner":{"n":1,"tag":"t","maybe":null})");
  ExpectBecomes(R"("inner":[1,2,3])", R"("inner":{"$bytes":[1,2,3]})");
  ExpectKept(R"("flex":{"a":[1,-2,18446744073709551615,2.0,0.1,"é",null,true],"b":{}})");
  ExpectKept(R"("flex":{"$bytes":[9]})");
  ExpectBecomes(R"("hashed":"a")", R"("hashed":3826002220)");
}

TEST(FlexBufferTest, DamagedOnesStayStrictAndReadBack) {
  flexbuffers::Builder builder;
  builder.Map([&] {
    builder.String("text", "abc");
    builder.Vector("list", [&] { builder.Add(1.5), builder.Add(300), builder.Add("x"); });
    builder.TypedVector("typed", [&] { builder.Add(1), builder.Add(2); });
  });
  builder.Finish();
  int raw = 0;
  int readable = 0;
  for (size_t at = 0; at < builder.GetSize(); ++at) {
    for (int byte = 0; byte < 256; ++byte) {
      std::vector<uint8_t> damaged = builder.GetBuffer();
      damaged[at] = byte;
      std::string text;
      WriteFlexBuffer(damaged, text);
      JsonDocument document;
      const absl::StatusOr<Json> value = document.Parse(text);
      ASSERT_TRUE(value.ok()) << text;
      std::vector<uint8_t> again;
      ASSERT_TRUE(ReadFlexBuffer(*value, again).ok()) << text;
      std::string text_again;
      WriteFlexBuffer(again, text_again);
      ASSERT_EQ(text_again, text);
      ++(IsRawBytes(*value) ? raw : readable);
    }
  }
  EXPECT_GT(raw, 1000);
  EXPECT_GT(readable, 1000);
}

}  // namespace
}  // namespace mirrorbus::cli
