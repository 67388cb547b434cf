// Schemas that current flatc takes, whichever FlatBuffers this was built with.
#include "absl/strings/escaping.h"
#include "current_mirrorbus.h"
#include "tests/unit/schema/bus/bus_fixture.h"

namespace mirrorbus::test {
namespace {

using current::mb::Chunk;
using current::mb::Spot;
using current::mb::Wide;
using ::testing::HasSubstr;

// Built by the C++ code of flatc 25.12.19, with FlatBufferBuilder64.
constexpr char kChunkFromFlatc[] =
    "IAAAABwAQAAMAAYABwAYAAgAHAAgACQAAAAoADAAOAAcAAAAAAAEAegDAAD//wAAAAAAPwAAAEBIAAAAVAAAACAA"
    "AAAoAAAAUAAAAAAAAABYAAAAAAAAAFgAAAAAAAAAAgAAAP3////sAAAAAgAAABAAAAAcAAAAAAAGAAoABAAGAAAA"
    "AwAAAAAABgAIAAcABgAAAAAAAAEIAAAAZmFyIGF3YXkAAAAAAgAAAAEA/v8DAAAAAAAAAAcICQAAAAAA";

class CurrentFlatc : public BusFixture {
 protected:
  static std::vector<uint8_t> BufferFromFlatc() {
    std::string bytes;
    EXPECT_TRUE(absl::Base64Unescape(kChunkFromFlatc, &bytes));
    return {bytes.begin(), bytes.end()};
  }

  Publisher publisher_ =
      Must(publishing_.Publish<current::Chunk>("chunks", {.authority = true, .auto_commit = true}));
  PublishedCollection<current::Chunk>& chunks_ = publisher_.Collection<current::Chunk>();
};

TEST_F(CurrentFlatc, WideTagsAndOffsetsComeFromAndGoToFlatBuffers) {
  const Chunk expected{.spot = Spot{-1, {0.5, 2}},
                       .mode = current::mb::Mode::Glide,
                       .gear = current::mb::Gear::FromRope({3}),
                       .wide = Wide::FromLamp({true}),
                       .wides = {{Wide::FromRope({3}), Wide::Fromnear({true})}},
                       .title = "far away",
                       .far = {{1, -2}},
                       .huge = {{7, 8, 9}}};
  const EntityId id = Must(chunks_.PutFlatBuffer(BufferFromFlatc()));
  EXPECT_TRUE(chunks_.Find(id)->ToValue() == expected);

  const std::vector<uint8_t> written = Must(chunks_.Find(id)->ToFlatBuffer());
  ASSERT_TRUE(chunks_.Remove(id));
  EXPECT_TRUE(chunks_.Find(Must(chunks_.PutFlatBuffer(written)))->ToValue() == expected);
}

TEST_F(CurrentFlatc, AWideOffsetOrLengthCannotLeadOutsideTheBuffer) {
  const std::vector<uint8_t> whole = BufferFromFlatc();
  // Where the offsets of `title`, `far` and `huge` end, and the length of `huge`.
  for (const size_t last_byte : {79, 87, 95, 183}) {
    std::vector<uint8_t> buffer = whole;
    buffer[last_byte] = 0x80;
    EXPECT_THAT(Message(chunks_.PutFlatBuffer(buffer).status()), HasSubstr("outside the buffer"));
  }
}

TEST_F(CurrentFlatc, AStructIsAKeyInOrderOfItsMembers) {
  const std::vector<Spot> ascending = {
      {-2, {9, 9}}, {1, {-3, 0}}, {1, {2, -1}}, {1, {2, 4}}, {256}};
  for (const size_t i : {3, 0, 4, 2, 1, 2}) Must(chunks_.Put({.spot = ascending[i]}));
  std::vector<Spot> scanned;
  const auto scan = [&](Transaction& transaction, const current::mb::ChunkView& from) {
    for (const auto chunk : transaction.Scan<current::Chunk>({.from = from.spot()}))
      scanned.push_back(chunk.spot());
    return absl::OkStatus();
  };
  ASSERT_EQ(Message(publisher_.AddMutator<current::Chunk>("scan", scan)), "");
  Mirror mirror = Must(reading_.Subscribe<current::Chunk>("chunks", {.join = true}));
  ASSERT_TRUE(Deliver(publisher_, mirror));
  EXPECT_EQ(mirror.Collection<current::Chunk>().size(), ascending.size());

  ASSERT_TRUE(mirror.Mutate<current::Chunk>("scan", {.spot = ascending[1]}).ok());
  ASSERT_TRUE(Until([&] { return !scanned.empty(); }));
  EXPECT_TRUE(scanned == std::vector(ascending.begin() + 1, ascending.end()));
}

TEST(CurrentFlatcSchema, AUnionKeepsItsNumbersAndItsTypeAcrossVersions) {
  const auto with = [](const std::string& definition) {
    return TypeFrom("table A {} table B {} union U " + definition + " table T { u:U; }");
  };
  const auto against_first = [&](const std::string& definition) {
    return Message(schema::CheckCompatible(*with(": int { A = 1000 }"), *with(definition)));
  };
  EXPECT_EQ(against_first(": int { B = 700, A = 1000, C:A }"), "");
  EXPECT_THAT(against_first(": int { A = 1255 }"), HasSubstr("`1000` against `1255`"));
  EXPECT_THAT(against_first(": short { A = 1000 }"), HasSubstr("underlying type"));
  EXPECT_EQ(with(": ubyte { A (deprecated), B }")->descriptor, with("{ A, B }")->descriptor);
}

TEST(CurrentFlatcSchema, WhatFlatcRefusesIsRefusedAtItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"union U : byte { A = 200 } table T { u:U; }", "does not fit"},
      {"union U : float { A } table T { u:U; }", "must be an integer"},
      {"table T { a:A (key); }", "a key must be"},
      {"table T { a:int (key); s:S (key); }", "only one field"},
      {"table T { a:[A] (offset64); }", "offset64|64-bit"},
      {"enum E:int { X (deprecated } table T {}", "expecting"}};
  for (const auto& [text, cause] : cases) {
    const std::string before = "table A {} struct S { a:int; } enum F:int { X (\ndeprecated) }\n";
    EXPECT_THAT(Message(ParseText(before + text, {"T"}).status()),
                ::testing::AllOf(HasSubstr("test.fbs:3"), ::testing::ContainsRegex(cause)));
  }
}

}  // namespace
}  // namespace mirrorbus::test
