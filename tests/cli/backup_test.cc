// Backups: what `dump --all` writes, `pub --replace` restores exactly, or not at all.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "lib/dynamic/dynamic.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/generator/parse/parse_schema.h"
#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

class BackupTest : public ProgramTest {
 protected:
  // An entity's stored values, by field.
  using Values = std::vector<std::optional<std::string>>;

  void SetUp() override { StartBroker({"--data", folder_.Path("data")}); }

  std::string BackUp() const { return Output({"dump", "t", "--all"}); }
  // Returns a backup of ada, bob and cy, and leaves the topic with dee alone.
  std::string BackUpPlayers() const {
    Output(Pub({"--durable"}), R"({"put":{"name":"ada","hp":7}}
                                  {"put":{"name":"bob"},"cell":3}
                                  {"put":{"name":"cy"}})");
    std::string backup = BackUp();
    Output(Pub({"--replace"}), R"({"put":{"name":"dee"}})");
    return backup;
  }
  void ExpectRefused(const std::string& backup, const Args& parts, const Args& more = {}) const {
    ExpectExit(1, Args{"pub", "t", "--replace"} + more, parts, backup);
    const Entities held = Dump();
    EXPECT_TRUE(held.size() == 1 && held.contains(R"("dee")"));
  }

  // Publishes "t" as a program can, with values that have not been through JSON.
  void PublishValues(const std::string& schema, const std::vector<Values>& entities) const {
    Bus bus = Bus::ViaBroker(endpoint_).value();
    const auto types = schema::ParseSchema(folder_.Write("values.fbs", schema), {}, {})->types;
    Publisher publisher = dynamic::Publish(bus, "t", {.types = types}).value();
    for (const Values& values : entities) {
      detail::Record record;
      for (size_t field = 0; field < values.size(); ++field) {
        const std::optional<std::string>& value = values[field];
        record.Set(field, value ? detail::MaybeBytes(codec::BytesOf(*value)) : std::nullopt);
      }
      ASSERT_EQ(dynamic::Writer(publisher, 0).Put(record, {}).status(), absl::OkStatus());
    }
    ASSERT_TRUE(publisher.Commit().ok());
    ASSERT_TRUE(publisher.WaitAcked(kPatience).ok());
  }
  std::vector<Values> ValuesOf(const std::string& topic) const {
    Bus bus = Bus::ViaBroker(endpoint_).value();
    Mirror mirror = dynamic::Subscribe(bus, topic, {}).value();
    EXPECT_TRUE(mirror.WaitVerified(kPatience).ok());
    const detail::Rows& rows = *dynamic::Collections(mirror).at(0);
    std::vector<Values> entities;
    for (auto row = rows.From(0); row.Exists(); row = rows.From(row.Id().slot + 1)) {
      Values& values = entities.emplace_back(rows.type().fields.size());
      for (size_t field = 0; field < values.size(); ++field) {
        if (const detail::MaybeBytes value = row.Stored(field))
          values[field] = std::string(codec::TextOf(*value));
      }
    }
    return entities;
  }

  static std::string Joined(const Args& lines) { return absl::StrJoin(lines, "\n"); }
  static std::string Replaced(const std::string& text, const char* from, const char* to) {
    EXPECT_TRUE(Has(text, {from}));
    return absl::StrReplaceAll(text, {{from, to}});
  }
};

TEST_F(BackupTest, NeedsNoSchemaAndIgnoresTheOtherTypesOfOne) {
  const std::string backup = BackUpPlayers();
  const std::string wider = folder_.Write("wider.fbs", R"(
    namespace game;
    table Heal (entity) { name:string; }
    table Player (entity) { name:string (key); hp:ushort = 100; x:float; y:float; })");
  for (const Args& more : {Args(), Args{"--schema", wider}}) {
    Output(Pub({"--replace"}), R"({"commit":true})");
    Output(Args{"pub", "t", "--replace"} + more, backup);
    Args restored = Lines(BackUp());
    restored.back() = Lines(backup).back();
    EXPECT_EQ(restored, Lines(backup));
  }
}

TEST_F(BackupTest, QuaternionsKeepTheirBytes) {
  const std::string schema = folder_.Write("turns.fbs", R"(
    struct Quat { x:float; y:float; z:float; w:float; }
    table Body (entity) { id:int (key); turn:Quat (quaternion); })");
  // Several components are within a step of being the largest.
  std::string lines;
  for (int id = 0; id < 256; ++id) {
    absl::StrAppend(&lines, R"({"put":{"id":)", id, R"(,"turn":{"x":)", 1000 + id % 4, R"(,"y":)",
                    -1000 - id / 4 % 4, R"(,"z":)", 1000 + id / 16 % 4, R"(,"w":)", id / 64 * 334,
                    "}}}\n");
  }
  Output({"pub", "t", "--schema", schema}, lines);
  Output({"pub", "copy", "--replace"}, BackUp());
  ASSERT_EQ(ValuesOf("t").size(), 256);
  EXPECT_EQ(ValuesOf("copy"), ValuesOf("t"));
}

TEST_F(BackupTest, ALargeValueGoesInShortLines) {
  std::string large(size_t{3} << 20, '\0');
  for (size_t i = 0; i < large.size(); i += 1000) large[i] = static_cast<char>(i / 1000);
  const std::vector<Values> entities = {{"big", large, std::string((1 << 20) + 1, '\1')},
                                        {"small", "", std::nullopt}};
  PublishValues("table E { name:string (key); a:[ubyte]; b:string; } root_type E;", entities);
  const std::string backup = BackUp();
  for (const std::string& line : Lines(backup)) EXPECT_LT(line.size(), (1U << 20) + 100);
  EXPECT_TRUE(Has(backup, {R"({"put":{"name":"big"}})", R"({"put":{"name":"small","a":[]}})"}));
  Output({"pub", "copy", "--replace", folder_.Write("backup", backup)});
  EXPECT_TRUE(ValuesOf("copy") == entities);

  const auto convert = [&](const std::string& a) {
    const std::string schema = "table E { name:string (key); b:string; a:" + a + "; } root_type E;";
    return Args{"pub",
                "converted",
                "--replace",
                "--edited",
                "--schema",
                folder_.Write("new.fbs", schema),
                folder_.Path("backup")};
  };
  ExpectExit(1, convert("[ushort]"), {"field a", "cannot be converted"});
  Output(convert("[ubyte]"));
  EXPECT_TRUE(ValuesOf("converted").at(0).at(2) == large);
}

TEST_F(BackupTest, ValuesThatJsonWouldChangeComeBackBitForBit) {
  using namespace std::string_literals;
  const std::string zero(4, '\0');
  const std::vector<Values> entities = {
      // A NaN with a sign and a payload, and the FlexBuffer 7 in a width that it does not need.
      {"nan", "\1\0\xc0\xff"s, "\7\0\5\2"s, "text", "", std::nullopt},
      // Another version's entity can lack a required field, and one with a default.
      {"lacking", zero, std::nullopt, std::nullopt, std::nullopt, std::nullopt}};
  PublishValues(R"(
    namespace mirrorbus.demo;
    table Part { n:int; }
    union Any { Part }
    table E {
      name:string (key); x:float; flex:[ubyte] (flexbuffer); note:string = "none";
      part:Part (required); any:Any (required);
    }
    root_type E;)",
                entities);
  Output({"pub", "copy", "--replace"}, BackUp());
  EXPECT_EQ(ValuesOf("copy"), ValuesOf("t"));
  EXPECT_EQ(ValuesOf("copy").size(), 2U);

  const std::vector<Values> one_odd_field = {{"nan", "\1\0\xc0\xff"s}};
  PublishValues("table E { name:string (key); x:float; } root_type E;", one_odd_field);
  const std::string backup = BackUp();
  EXPECT_TRUE(Has(backup, {R"("field":"x")", R"({"put":{"name":"nan"}})"}));
  Output({"pub", "copy", "--replace"}, backup);
  EXPECT_EQ(ValuesOf("copy"), one_odd_field);
}

TEST_F(BackupTest, OneThatLacksAnyLineReplacesNothing) {
  const Args lines = Lines(BackUpPlayers());
  const Args causes = {"first line is missing", "has 4 lines, and was written with 5",
                       "has 4 lines", "has 4 lines", "cut short"};
  ASSERT_EQ(lines.size(), causes.size());
  for (size_t lost = 0; lost < lines.size(); ++lost) {
    Args rest = lines;
    rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(lost));
    ExpectRefused(Joined(rest), {causes[lost]}, {"--schema", schema_});
  }
  ExpectRefused(lines.back(), {"first line is missing"});
}

TEST_F(BackupTest, OneThatIsChangedCutOrExtendedReplacesNothing) {
  const std::string backup = BackUpPlayers();
  const Args lines = Lines(backup);
  for (const std::string& changed :
       {Replaced(backup, R"("hp":7)", R"("hp":8)"), Replaced(backup, R"("cell":3)", R"("cell":4)"),
        Replaced(backup, R"(2},"topic")", R"(2,"admits":true},"topic")"),
        Replaced(backup, R"("verified":true)", R"("verified":true,"tick":1)"),
        Joined({lines[0], lines[2], lines[1], lines[3], lines[4]})}) {
    ExpectRefused(changed, {"input:5", "checksum is wrong", "--edited"});
  }
  ExpectRefused(backup.substr(0, backup.size() - 5), {"input:5", "nothing is restored"});
  ExpectRefused(Joined({lines[0], lines[1].substr(0, 20), lines[2], lines[3], lines[4]}),
                {"input:2", "nothing is restored"});
  ExpectRefused(backup + lines[1], {"input:6", "after the backup's last"});
  ExpectRefused(Replaced(backup, R"("format":2)", R"("format":3)"), {"format 3", "cannot restore"});
}

TEST_F(BackupTest, RestoresAsEditorsSaveIt) {
  const std::string saved = "\xEF\xBB\xBF" + absl::StrJoin(Lines(BackUpPlayers()), " \r\n\r\n");
  Output({"pub", "t", "--replace"}, saved);
  EXPECT_EQ(Dump().size(), 3U);
}

TEST_F(BackupTest, IsEditedOrConvertedOnlyWhenTheCommandSaysSo) {
  const std::string backup = BackUpPlayers();
  const Args changed = {"--schema", folder_.Write("changed.fbs", R"(
    namespace game;
    table Player { name:string (key); hp:double; x:float; level:int = 1; }
    root_type Player;)")};
  ExpectRefused(backup, {"hp", "--edited"}, changed);
  ExpectRefused(backup, {"game.Player", "game.Spark"}, {"--schema", schema_, "--type", "Spark"});
  ExpectRefused(Lines(backup).front(), {"cut short"}, {"--edited"});
  Output(Args{"pub", "t", "--replace", "--edited"} + changed,
         Replaced(backup, R"("hp":7)", R"("hp":7.5)"));
  EXPECT_EQ(Dump().at(R"("ada")"),
            nlohmann::json({{"name", "ada"}, {"hp", 7.5}, {"x", 0}, {"level", 1}}));
}

}  // namespace
}  // namespace mirrorbus::test
