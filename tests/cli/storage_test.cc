// Durable topics and backups, through the command.
#include <csignal>

#include "bindings/cli/json/entity_json.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/generator/parse/parse_schema.h"
#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

class StorageCommandTest : public ProgramTest {
 protected:
  // Kills any broker that runs.
  void StartOn(const std::string& data) {
    broker_.reset();
    StartBroker({"--data", folder_.Path(data)});
  }
  static std::string Put(const std::string& name) {
    return R"({"put":{"name":")" + name + "\"}}\n";
  }
  Args Names() const {
    Args names;
    for (const auto& [key, entity] : Dump()) names.push_back(entity["name"]);
    return names;
  }
  std::string BackUp() const { return Output({"dump", "t", "--all"}); }
  // Less what a restore starts afresh.
  static std::vector<nlohmann::json> Contents(const std::string& backup) {
    std::vector<nlohmann::json> lines;
    for (const std::string& text : Lines(backup)) {
      nlohmann::json& line = lines.emplace_back(nlohmann::json::parse(text));
      for (const char* varies : {"commit", "digest", "time", "checksum"}) line.erase(varies);
    }
    return lines;
  }
};

TEST_F(StorageCommandTest, PubContinuesFromTheStoredStateUnlessItReplacesIt) {
  StartOn("data");
  Output(Pub({"--durable"}), Put("ada"));
  StartOn("data");
  EXPECT_EQ(Names(), Args{"ada"});
  Output(Pub(), Put("bob") + R"({"patch":{"name":"ada","hp":7}})");
  StartOn("data");
  EXPECT_EQ(Names(), (Args{"ada", "bob"}));
  EXPECT_EQ(Dump().at(R"("ada")")["hp"], 7);
  Output(Pub({"--replace"}), Put("cy"));
  StartOn("data");
  EXPECT_EQ(Names(), Args{"cy"});
  Output({"rm", "t"});
  StartOn("data");
  EXPECT_EQ(Output({"ls"}), "");
}

TEST_F(StorageCommandTest, PubStartsEmptyOnATopicThatIsNotDurable) {
  StartOn("data");
  Output(Pub(), Put("ada"));
  Output(Pub(), Put("bob"));
  EXPECT_EQ(Names(), Args{"bob"});
  StartOn("data");
  EXPECT_EQ(Output({"ls"}), "");
}

TEST_F(StorageCommandTest, RefusalsSayWhyAndLeaveTheStoredState) {
  StartBroker({"--memory"});
  ExpectExit(1, Pub({"--durable"}), {"storage"}, Put("ada"));
  ExpectExit(2, Pub({"--durable", "--bind", FreeEndpoint()}), {"--durable"});
  ExpectExit(1, {"broker", "--listen", FreeEndpoint(), "--data", schema_}, {schema_});

  StartOn("data");
  Output(Pub({"--durable"}), Put("ada"));
  ExpectExit(1, {"broker", "--listen", FreeEndpoint(), "--data", folder_.Path("data")},
             {folder_.Path("data"), "another"});
  ExpectExit(1, Pub({"--replace"}), {"input:2"}, Put("bob") + "{\n");
  const std::string other = folder_.Write(
      "other.fbs",
      "namespace game; table Player { name:string (key); hp:string; } root_type Player;");
  ExpectExit(1, {"pub", "t", "--schema", other}, {"hp"}, Put("bob"));
  EXPECT_EQ(Names(), Args{"ada"});
}

TEST_F(StorageCommandTest, MapsAreRestoredWithNoSchemaAndTakeWritesAgain) {
  StartOn("old");
  Output({"map", "set", "t", "m", "json", R"({"a": [1.0]})"});
  Output({"map", "set", "t", "m", "bytes", R"({"$bytes":[255]})"});
  Output({"map", "set", "t", "m", "lazy", R"("large")", "--lazy"});
  Output({"map", "set", "t", "placed", "real", "2.0", "--cell", "7"});
  Output({"map", "incr", "t", "m", "n", "41"});
  const std::string listed = Output({"map", "list", "t", "m"});
  const std::string backup = BackUp();
  ExpectExit(0, {"dump", "t"}, {"only --all includes"});

  StartOn("new");
  Output({"pub", "t", "--replace"}, backup);
  StartOn("new");
  EXPECT_EQ(Contents(BackUp()), Contents(backup));
  EXPECT_EQ(Output({"map", "list", "t", "m"}), listed);
  EXPECT_EQ(Output({"map", "get", "t", "placed", "real"}), "2.0\n");
  EXPECT_EQ(Output({"map", "list", "t", "placed", "--cell", "8"}), "");
  EXPECT_EQ(Output({"map", "incr", "t", "m", "n"}), "42\n");

  // And over the live topic, under a client's eyes.
  const Process watch = Start({"map", "watch", "t", "m", "n"});
  EXPECT_TRUE(Has(watch->ReadLine().value_or(""), {R"("value":42)"}));
  Output({"pub", "t", "--replace"}, backup);
  EXPECT_TRUE(Has(watch->ReadLine().value_or(""), {R"("value":41)"}));
  EXPECT_EQ(Output({"map", "incr", "t", "m", "n", "2"}), "43\n");
}

TEST_F(StorageCommandTest, RestoredTopicKeepsItsPrivateCellsAndStaysItsApplications) {
  StartOn("old");
  {
    Bus bus = Bus::ViaBroker(endpoint_).value();
    const std::vector<schema::TypePtr> types = schema::ParseSchema(schema_, {}, {}).value().types;
    Publisher authority =
        dynamic::Publish(bus, "t", {types, {.durable = true, .authority = true, .maps = true}})
            .value();
    ASSERT_TRUE(authority.WaitLive(kPatience).ok());
    for (const auto& [name, cell] : {std::pair(R"("open")", Cell{3}),
                                     {R"("team")", PrivateCell(5)},
                                     {R"("own")", PrivateCellOf(ClientId{9})}}) {
      detail::Record record;
      cli::JsonDocument document;
      ASSERT_TRUE(cli::ReadKey(*types[0], *document.Parse(name), record).ok());
      ASSERT_TRUE(dynamic::Writer(authority, 0).Put(record, cell).ok());
    }
    ASSERT_TRUE(authority.Map("m")->Put("k", true).ok());
    ASSERT_TRUE(authority.Commit().ok());
    ASSERT_TRUE(authority.WaitAcked(kPatience).ok());
  }
  const std::string backup = BackUp();
  EXPECT_TRUE(Has(backup, {R"("cell":9223372036854775813)", R"("cell":13835058055282163721)"}));

  StartOn("new");
  ExpectExit(1, Pub(), {"input:1", "--replace"}, backup);
  Output({"pub", "t", "--replace", "--durable"}, backup);
  StartOn("new");
  EXPECT_EQ(Contents(BackUp()), Contents(backup));
  EXPECT_EQ(Names(), Args{"open"});
  EXPECT_EQ(Output({"map", "get", "t", "m", "k"}), "true\n");
  ExpectExit(1, {"map", "del", "t", "m", "k", "--timeout", "0.5"}, {"timed out"});

  // An edit by hand drops none of it.
  Output(Pub(), Put("added"));
  EXPECT_EQ(Names(), (Args{"added", "open"}));
  EXPECT_EQ(Lines(BackUp()).size(), Lines(backup).size() + 1);
}

TEST_F(StorageCommandTest, RestoredTopicStillWaitsForItsAuthorityToAdmit) {
  StartOn("old");
  {
    Bus bus = Bus::ViaBroker(endpoint_).value();
    Publisher authority =
        bus.Publish<>("t", {.durable = true, .authority = true, .maps = true, .admit = true})
            .value();
    ASSERT_TRUE(authority.WaitLive(kPatience).ok());
    ASSERT_TRUE(authority.Map("m")->Put("k", true).ok());
    ASSERT_TRUE(authority.Commit().ok());
    ASSERT_TRUE(authority.WaitAcked(kPatience).ok());
  }
  const std::string backup = BackUp();
  StartOn("new");
  Output({"pub", "t", "--replace", "--durable"}, backup);
  EXPECT_EQ(Contents(BackUp()), Contents(backup));
  ExpectExit(1, {"map", "get", "t", "m", "k", "--timeout", "0.5"}, {"timed out"});
}

TEST_F(StorageCommandTest, BackupThatIsCutShortReplacesNothing) {
  StartOn("data");
  Output(Pub({"--durable"}), Put("ada") + Put("bob"));
  const std::string backup = BackUp();
  Output(Pub(), Put("cy"));
  ExpectExit(1, Pub({"--replace"}), {"cut short"}, Lines(backup).front());
  ExpectExit(1, {"pub", "t", "--replace"}, {"needs --schema"}, "");
  ExpectExit(1, Pub({"--replace"}), {"the input is empty"}, "\n");
  ExpectExit(1, Pub({"--replace"}), {"input:1", "cannot restore"},
             R"({"commit":1,"backup":{"newer":true}})");
  EXPECT_EQ(Names(), (Args{"ada", "bob", "cy"}));
  Output(Pub({"--replace"}), "\xEF\xBB\xBF\r\n" + backup);
  EXPECT_EQ(Names(), (Args{"ada", "bob"}));
}

TEST_F(StorageCommandTest, SigtermUnderLoadKeepsEveryCommitThatWasShown) {
  StartOn("data");
  std::string lines;
  for (int i = 0; i < 20'000; ++i) lines += Put(std::to_string(i)) + "{\"commit\":1}\n";
  const Process sub = Start({"sub", "t"});
  const Process pub = Start(Pub({"--durable", folder_.Write("in.jsonl", lines)}));
  Replay shown("name");
  ASSERT_TRUE(shown.Follow(*sub, 100));
  broker_->Signal(SIGTERM);
  EXPECT_EQ(broker_->Wait(), 0);
  pub->Kill();
  sub->Signal(SIGTERM);
  ASSERT_EQ(sub->Wait(), 0);
  while (const std::optional<std::string> line = sub->ReadLine()) shown.Apply(*line);
  StartOn("data");
  EXPECT_GE(Dump().size(), shown.entities().size());
}

}  // namespace
}  // namespace mirrorbus::test
