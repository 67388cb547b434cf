// `sub` and `dump` on part of a topic, and on an authority's.
#include "absl/strings/str_cat.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/generator/parse/parse_schema.h"
#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

using ViewTest = ProgramTest;

std::string Keys(const Entities& entities) {
  std::string keys;
  for (const auto& [key, entity] : entities) keys += entity["name"].get<std::string>();
  return keys;
}

constexpr char kFourCells[] = R"({"put":{"name":"a"}}
{"put":{"name":"b"},"cell":1}
{"put":{"name":"c"},"cell":10}
{"put":{"name":"d"},"cell":4611686018427387903}
{"commit":1}
)";

TEST_F(ViewTest, DumpPrintsTheGivenCellsAndCell0) {
  StartBroker();
  ExpectExit(0, Pub(), {}, kFourCells);
  EXPECT_EQ(Keys(Dump()), "abcd");
  EXPECT_EQ(Keys(Dump("name", {"--cell", "0"})), "a");
  EXPECT_EQ(Keys(Dump("name", {"--cell", "010"})), "ac");
  EXPECT_EQ(Keys(Dump("name", {"--cell", "4611686018427387903", "--cell", "1", "--cell", "1"})),
            "abd");
}

TEST_F(ViewTest, SubFollowsEntitiesIntoAcrossAndOutOfItsCells) {
  StartBroker();
  const Process pub = Start(Pub());
  const Process sub = Start({"sub", "--cell", "1", "--cell", "2", "t"});
  Replay seen("name");
  pub->Write(kFourCells);
  ASSERT_TRUE(seen.Follow(*sub, 1));
  EXPECT_EQ(Keys(seen.entities()), "ab");

  pub->Write("{\"patch\":{\"name\":\"b\"},\"cell\":2}\n{\"commit\":2}\n");
  ASSERT_TRUE(seen.Follow(*sub, 2));
  EXPECT_TRUE(Has(sub->output(), {R"("cell":2})"}));
  EXPECT_FALSE(Has(sub->output(), {"remove"}));

  pub->Write(R"({"patch":{"name":"b"},"cell":3}
{"patch":{"name":"c"},"cell":1}
{"commit":3}
)");
  ASSERT_TRUE(seen.Follow(*sub, 3));
  EXPECT_EQ(Keys(seen.entities()), "ac");
}

TEST_F(ViewTest, SubTakesFurtherCellsInTiers) {
  StartBroker();
  const Process pub = Start(Pub());
  const Process sub = Start({"sub", "--tier", "0.001:10,11", "--cell", "1", "t"});
  Replay seen("name");
  pub->Write(kFourCells);
  ASSERT_TRUE(seen.Follow(*sub, 1));
  EXPECT_EQ(Keys(seen.entities()), "abc");
  // The far tier is due at first, and then once in a long while.
  for (int commit = 2; commit <= 4; ++commit) {
    pub->Write(absl::StrCat(R"({"put":{"name":"f)", commit, R"("},"cell":11})",
                            "\n{\"commit\":", commit, "}\n"));
    ASSERT_TRUE(seen.Follow(*sub, commit));
  }
  EXPECT_TRUE(Keys(seen.entities()).starts_with("abcf2"));
  EXPECT_NE(Keys(seen.entities()), "abcf2f3f4");
}

TEST_F(ViewTest, OutputForAnAuthorityReplaysWithTheApplicationsSchema) {
  StartBroker();
  Bus bus = Bus::ViaBroker(endpoint_).value();
  Publisher authority =
      dynamic::Publish(bus, "t", {schema::ParseSchema(schema_).value().types, {.authority = true}})
          .value();
  const auto put = [&](const std::string& name, Cell cell) {
    detail::Record record;
    record.Set(0, detail::Bytes(reinterpret_cast<const uint8_t*>(name.data()), name.size()));
    return dynamic::Writer(authority, 0).Put(record, cell).ok();
  };
  ASSERT_TRUE(put("ada", 1) && put("secret", PrivateCell(1)));
  ASSERT_EQ(authority.Commit(), absl::OkStatus());
  ASSERT_EQ(authority.WaitAcked(kPatience), absl::OkStatus());
  const Process sub = Start({"sub", "t"});
  Replay seen("name");
  ASSERT_TRUE(seen.Follow(*sub, 1));

  const Mirror client = bus.Subscribe<>("t", {.join = true}).value();
  ASSERT_TRUE(RunUntil([&] { return !client.lobby().empty(); },
                       [&] {
                         bus.Poll(std::chrono::milliseconds(5));
                         EXPECT_EQ(authority.Commit(), absl::OkStatus());
                       }));
  ASSERT_TRUE(seen.Follow(*sub, client.last_commit().number));

  for (const std::string& output : {sub->output(), Run({"dump", "t"}).output}) {
    std::vector<std::string> lines = Lines(output);
    std::erase_if(lines, [](const std::string& line) { return line.starts_with(R"({"commit")"); });
    EXPECT_EQ(lines, Args{R"({"put":{"name":"ada","hp":100,"x":0},"cell":1})"});
    ExpectExit(0, {"pub", "copy", "--schema", schema_, "--if-taken", "replace"}, {}, output);
  }
}

}  // namespace
}  // namespace mirrorbus::test
