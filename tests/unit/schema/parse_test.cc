#include <chrono>
#include <filesystem>

#include "schemas/generator/gen_command.h"
#include "tests/unit/schema/schema_text.h"

namespace mirrorbus::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
namespace fs = std::filesystem;

std::vector<std::string> Entities(const std::string& text,
                                  const std::vector<std::string>& types = {}) {
  std::vector<std::string> names;
  for (const auto& type : Must(ParseText(text, types)).types) names.push_back(type->name);
  return names;
}

std::string ErrorOf(const std::string& text, const std::vector<std::string>& types = {}) {
  return Message(ParseText(text, types).status());
}

TEST(Parse, NamedTypesComeBeforeMarkedOnesAndThoseBeforeTheRoot) {
  const std::string marked = "namespace g; table A {} table B (entity) {} table C {} root_type C;";
  EXPECT_THAT(Entities(marked, {"A", "g.C", "A"}), ElementsAre("g.A", "g.C"));
  EXPECT_THAT(Entities(marked), ElementsAre("g.B"));
  EXPECT_THAT(Entities("attribute \"entity\";" + marked), ElementsAre("g.B"));
  EXPECT_THAT(Entities("table A {} table C {} root_type C;"), ElementsAre("C"));
}

TEST(Parse, SaysWhichTablesThereAre) {
  const std::string text = "namespace a; table T {} namespace b; table T {}";
  EXPECT_THAT(ErrorOf(text), AllOf(HasSubstr("--type"), HasSubstr("a.T, b.T")));
  EXPECT_THAT(ErrorOf(text, {"T"}), HasSubstr("T could be any of a.T, b.T"));
  EXPECT_THAT(ErrorOf(text, {"U"}), HasSubstr("no table is named U"));
}

TEST(Parse, ErrorsGiveFileLineAndCause) {
  const auto on_line_3 = [](const std::string& field) {
    return ErrorOf("// table T { x\ntable T { a:int;\n" + field + "\n}\n", {"T"});
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"x int;", "expecting: :"},
      {"x:Missing;", "Missing"},
      {"x:float (min: 0, max: 1);", "needs all of"},
      {"x:int (min: 0, max: 9, precision: 1);", "only floats"},
      {"x:float (min: 1, max: 0, precision: 0.1);", "less than max"},
      {"x:float (min: 0, max: 1, precision: 0);", "above 0"},
      {"x:float (min: 0, max: 1, precision: \"fine\");", "precision must be a number"},
      {"x:double (min: 0, max: 1e9, precision: 1e-3);", "2^32 steps"},
      {"x:float (key, min: 0, max: 1, precision: 0.5);", "a key cannot be quantised"}};
  for (const auto& [field, cause] : cases) {
    EXPECT_THAT(on_line_3(field), AllOf(HasSubstr("test.fbs:3"), HasSubstr(cause)));
  }
  EXPECT_THAT(ErrorOf("\nstruct S (entity) { a:int; }"), HasSubstr("test.fbs:2"));
  EXPECT_THAT(ErrorOf("struct S { a:float (min: 0); } table T { s:S; }", {"T"}),
              HasSubstr("on a field of a table"));
  EXPECT_THAT(ErrorOf(std::string("\xFF\xFEt\0a\0", 6)), HasSubstr("UTF-16"));
  EXPECT_THAT(Message(schema::ParseSchema("none.fbs").status()), HasSubstr("none.fbs: No such"));
}

TEST(Parse, LeavesASchemasOwnAttributesAlone) {
  const auto type = TypeFrom(R"(attribute "min"; attribute "max";
                                table T { a:int (min: 0, max: 5); b:float (max: 1); })");
  EXPECT_EQ(type->fields[0].size, 4);
  EXPECT_FALSE(type->fields[1].type.quantiser);
}

TEST(Parse, TakesFilesAsPeopleSaveThem) {
  const ScratchFolder folder;
  const std::string included =
      folder.Write("схемы 世界/lib/части.fbs", "\xEF\xBB\xBF/// Part.\r\nstruct P { x:int; }");
  const std::string main =
      folder.Write("схемы 世界/main.fbs",
                   "\xEF\xBB\xBFinclude \"части.fbs\";\r\n/// Whole.\r\ntable T { p:P; }\r\n");
  const auto parsed = Must(schema::ParseSchema(main, {folder.Path("схемы 世界/lib")}, {"T"}));
  EXPECT_THAT(parsed.files, ElementsAre(main, included));
  EXPECT_THAT(parsed.comments.at("P"), ElementsAre(" Part."));
  EXPECT_THAT(parsed.comments.at("T"), ElementsAre(" Whole."));

  folder.Write("схемы 世界/lib/части.fbs", "\r\n\r\nstruct P { x:int }");
  EXPECT_THAT(Message(schema::ParseSchema(main, {folder.Path("схемы 世界/lib")}, {"T"}).status()),
              HasSubstr("части.fbs:3"));
}

TEST(Parse, AnIncludedRootHasOneDescriptor) {
  const ScratchFolder folder;
  const std::string inner =
      folder.Write("a.fbs", "table A (entity) {} root_type A; file_identifier \"AAAA\";");
  const std::string outer = folder.Write("b.fbs", "include \"a.fbs\"; table B {}");
  const auto type = Must(schema::ParseSchema(outer)).types[0];
  EXPECT_EQ(type->file_identifier, "AAAA");
  EXPECT_EQ(type->descriptor, Must(schema::ParseSchema(inner)).types[0]->descriptor);
}

TEST(Gen, WritesTheHeaderOnlyWhenItsTextChanges) {
  const ScratchFolder folder;
  folder.Write("a part.fbs", "struct P { x:int; }");
  const schema::GenArguments arguments = {
      .schema = folder.Write("my.game.fbs",
                             "include \"a part.fbs\";\n/// Said.\ntable T { p:P; } root_type T;"),
      .out_dir = folder.Path("out"),
      .depfile = folder.Path("rule.d")};
  ASSERT_EQ(Message(schema::RunGen(arguments)), "");
  const fs::path header = folder.Path("out/my.game_mirrorbus.h");
  EXPECT_THAT(ReadFile(header), HasSubstr("/// Said.\nstruct T {"));
  EXPECT_THAT(ReadFile(arguments.depfile), HasSubstr("/a\\ part.fbs\n"));

  fs::last_write_time(header, fs::last_write_time(header) - std::chrono::hours(1));
  const auto written = fs::last_write_time(header);
  folder.Write("a part.fbs", "// Only a remark.\nstruct P { x:int; }");
  ASSERT_EQ(Message(schema::RunGen(arguments)), "");
  EXPECT_TRUE(fs::last_write_time(header) == written);

  folder.Write("a part.fbs", "struct P { y:int; }");
  ASSERT_EQ(Message(schema::RunGen(arguments)), "");
  EXPECT_THAT(ReadFile(header), HasSubstr("int32_t y{};"));
}

}  // namespace
}  // namespace mirrorbus::test
