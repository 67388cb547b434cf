// `new`, `gen` and `check`.
#include <filesystem>

#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

using SchemaCommandsTest = ProgramTest;

TEST_F(SchemaCommandsTest, NewPrintsASchemaThatPubTakes) {
  const Finished made = Run({"new", "game.Player", "name:string:key", "pos:vec3", "hp:ushort=100",
                             "path:[vec2]", "aim:float=null", "motto:string=a\";} é"});
  ASSERT_EQ(made.code, 0) << made.errors;
  EXPECT_TRUE(Has(made.output, {"namespace game;", "name:string (key);", "hp:ushort = 100;"}));
  schema_ = folder_.Write("made.fbs", made.output);
  StartBroker();
  ExpectExit(0, Pub(), {}, R"({"put":{"name":"ada","path":[{"x":1,"y":2}]}})");
  EXPECT_EQ(Dump().at("\"ada\""), nlohmann::json::parse(R"(
      {"name":"ada", "hp":100, "path":[{"x":1,"y":2}], "aim":null,
       "motto":"a\";} é"})"));
}

TEST_F(SchemaCommandsTest, NewNamesTheArgumentAtFault) {
  for (const char* field :
       {"hp", "hp:integer", "2d:int", "hp:ubyte=300", "hp:int=1;x:int", "hp:int=", "pos:vec3:key",
        "pos:vec3=1", "id:int:key", "name:int", "a:[[int]]"}) {
    ExpectExit(2, {"new", "Player", "name:string:key", field}, {field});
  }
  ExpectExit(2, {"new", "../Player", "hp:int"}, {"is not a name"});
}

TEST_F(SchemaCommandsTest, NewProjectOverwritesNothing) {
  const std::string mine = folder_.Write("p/subscriber.cc", "mine");
  ExpectExit(1, {"new", "Player", "hp:int", "--project", folder_.Path("p")}, {mine, "exists"});
  EXPECT_EQ(ReadFile(mine), "mine");
  EXPECT_FALSE(std::filesystem::exists(folder_.Path("p/CMakeLists.txt")));

  ExpectExit(0, {"new", "Player", "hp:int", "--project", folder_.Path("q/r")}, {});
  EXPECT_EQ(ReadFile(folder_.Path("q/r/player.fbs")), Run({"new", "Player", "hp:int"}).output);
}

TEST_F(SchemaCommandsTest, GenWritesAHeaderOrSaysWhereTheSchemaIsWrong) {
  folder_.Write("parts/vec.fbs", "struct Vec { x:float; }");
  const std::string schema = folder_.Write("a.fbs", "include \"vec.fbs\";\ntable Boat { at:Vec; }");
  const std::string out = folder_.Path("out");
  ExpectExit(1, {"gen", schema, "--out", out}, {"a.fbs:1", "vec.fbs"});
  ExpectExit(0, {"gen", "-I", folder_.Path("parts"), schema, "--type", "Boat", "--out", out}, {});
  EXPECT_TRUE(Has(ReadFile(out + "/a_mirrorbus.h"), {"set_at("}));
}

TEST_F(SchemaCommandsTest, CheckTellsSafeChangesFromBreakingOnes) {
  const auto check = [&](const std::string& tables) {
    return Args{"check", schema_, folder_.Write("new.fbs", "namespace game;\n" + tables)};
  };
  ExpectExit(0, check(R"(
      table Player (entity) { name:string (key); life:ushort = 100; x:float (deprecated); y:int; }
      table Mob (entity) { kind:int; })"),
             {"are compatible", "game.Mob is only in the new"});
  ExpectExit(1, check("table Player (entity) { name:string (key); hp:int; }"),
             {"game.Player", "hp:ushort", "hp:int"});
  ExpectExit(1, check("table Player (entity) { name:string; hp:ushort = 100 (key); }"), {"key"});
  ExpectExit(1, check("table Hero (entity) { name:string (key); }"), {"share no entity type"});
  ExpectExit(1, check("table Player {"), {"new.fbs:2"});
}

}  // namespace
}  // namespace mirrorbus::test
