#include <chrono>
#include <csignal>
#include <set>

#include "bindings/cli/io/line_reader.h"
#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

using nlohmann::json;
using namespace std::chrono_literals;
using PubTest = ProgramTest;

constexpr char kPutAda[] = "{\"put\":{\"name\":\"ada\",\"hp\":1}}\n{\"commit\":true}\n";
constexpr char kBob[] = "{\"put\":{\"name\":\"bob\",\"hp\":2}}\n{\"commit\":true}\n";

Entities Players(const std::map<std::string, int>& hps) {
  Entities players;
  for (const auto& [name, hp] : hps) {
    players[json(name).dump()] = {{"name", name}, {"hp", hp}, {"x", 0}};
  }
  return players;
}

TEST_F(PubTest, NamesInputThatIsNotJsonLines) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"put":{"x":NaN}})",
       R"(after "x": JSON has no bare NaN; an entity's float field takes "nan")"},
      {R"({"put":{"x":nan}})", "no bare nan"},
      {R"({"put":{"x": Infinity}})", R"(no bare Infinity; an entity's float field takes "inf")"},
      {R"({"put":{"x":-Infinity}})", R"(no bare -Infinity; an entity's float field takes "-inf")"},
      {R"({"put":{"x":None}})", "no bare None; write null"},
      {R"({'put':{}})", "double quotes"},
      {R"({"put":{"x":nanny}})", "invalid literal"},
      {"{\"commit\":1}\r{\"commit\":2}\r", "carriage return alone"},
      {R"([{"name":"ada"}])", "starts a JSON array"},
      {"[\n  {\"name\": \"ada\"}\n]\n", "starts a JSON array"},
      {"{\r\n  \"put\": {}\r\n}\r\n", "spread over several lines"}};
  StartBroker();
  for (const auto& [input, cause] : cases) ExpectExit(1, Pub(), {"input:1", cause}, input);
  ExpectExit(1, {"pub", "t", "--replace"}, {"starts a JSON array"}, "[\n");
  ExpectExit(2, {"map", "set", "t", "m", "k", "[1, NaN]"}, {"no bare NaN"});
}

TEST_F(PubTest, PutsPatchesAndRemoves) {
  StartBroker();
  ExpectExit(0, Pub(), {"standard input:9", "no such entity"}, R"(
    {"put":{"name":"ada","hp":1,"x":2.5}}
    {"put":{"name":"bob","hp":2}}
    {"put":{"name":"cy","hp":3}}
    {"commit":{"any":["value"]}}
    {"put":{"name":"ada"}}
    {"patch":{"name":"bob","x":0}}
    {"remove":"cy"}
    {"remove":"nobody"})");
  EXPECT_EQ(Dump(), Players({{"ada", 100}, {"bob", 2}}));
  EXPECT_TRUE(Has(Run({"dump", "t"}).output, {R"({"commit":2,"verified":true,"digest":")"}));
}

TEST_F(PubTest, EmptyInputMakesOneEmptyCommit) {
  StartBroker();
  ExpectExit(0, Pub(), {});
  const std::vector<std::string> lines = Lines(Run({"dump", "t"}).output);
  ASSERT_EQ(lines.size(), 1);
  EXPECT_EQ(json::parse(lines[0])["commit"], 1);
}

TEST_F(PubTest, TakesFilesAsPeopleSaveThem) {
  StartBroker();
  schema_ = folder_.Write("мои игры/схема 1.fbs",
                          "\xEF\xBB\xBF/// 玩家\r\ntable Player { name:string (key);\r\n"
                          "hp:ushort; x:float; }\r\nroot_type Player;");
  const std::string file = folder_.Write(
      "мои игры/記録 1.jsonl",
      "\xEF\xBB\xBF{\"put\":{\"name\":\"Цлї 𝌆\",\"hp\":1}}\r\n\r\n \t\r\n"
      "\t{ \"put\" : { \"hp\" : 2.0 , \"name\" : \"\\u00e9\" } }  \r\n{\"put\":{\"name\":\"z\"}}");
  ExpectExit(0, Pub({file}), {});
  EXPECT_EQ(Dump(), Players({{"Цлї 𝌆", 1}, {"é", 2}, {"z", 0}}));
}

TEST_F(PubTest, BadLineKeepsEarlierCommitsAndNothingOfItsOwn) {
  StartBroker();
  const std::string file = folder_.Write(
      "in.jsonl", std::string(kPutAda) + kBob +
                      "{\"remove\":\"ada\"}\n\n{\"put\":{\"name\":\"cy\",\"hp\":70000}}\n" +
                      kPutAda);
  ExpectExit(1, Pub({file}), {file + ":7", "hp", "70000 is out of range (0 to 65535)"});
  EXPECT_EQ(Dump(), Players({{"ada", 1}, {"bob", 2}}));
}

TEST_F(PubTest, BadLinesNameTheirCauseWithNoBrokerRunning) {
  const std::string form = R"({"put": {"FIELD": VALUE, ...}})";
  const std::vector<std::pair<std::string, Args>> cases = {
      {"{\n  \"put\": {\n    \"name\": \"ada\"\n  }\n}\n", {"input:1", form}},
      {R"({"name":"ada"})", {"has no \"put\"", form}},
      {R"([{"put":{"name":"ada"}}])", {"an array", form}},
      {R"({"put":{"name":"a"},"commit":1})", {"both"}},
      {R"({"put":{"name":"a"},"hp":1})", {"\"hp\" does not belong"}},
      {R"({"put":{"name":"a","mana":1}})", {"mana", "game.Player"}},
      {R"({"put":{"hp":1}})", {"name"}},
      {R"({"put":{"name":"a"},"cell":-1})", {"cell", "out of range"}},
      {R"({"put":{"name":"a"},"type":"Orc"})", {"Orc", "game.Player"}},
      {R"({"patch":{"hp":1}})", {"needs \"name\""}},
      {R"({"remove":5})", {"expected a string"}},
      {"{\"put\":{\"name\":\"\xE9\"}}", {"UTF-8"}},
      {std::string("\xFF\xFE{\0}\0", 6), {"UTF-8"}},
      {R"({"put":{"\u001b[2J":1}})", {R"(\u001b[2J)"}},
  };
  for (const auto& [input, parts] : cases) ExpectExit(1, Pub(), parts, input);
}

TEST_F(PubTest, PatchOfNoEntityIsRefusedAtItsOwnLine) {
  StartBroker();
  ExpectExit(1, Pub(), {"input:2", "no game.Player with name \"a\""},
             "{\"put\":{\"name\":\"b\"}}\n{\"patch\":{\"name\":\"a\"}}\n{\"commit\":1}\n");
}

TEST_F(PubTest, RefusesAnEndlessLine) {
  ExpectExit(1, Pub(), {"input:2", "longer than 128 MiB"},
             "\n" + std::string(cli::kMaxLineBytes + 1, ' '));
}

TEST_F(PubTest, ReportsFilesThatItCannotRead) {
  ExpectExit(1, Pub({folder_.Path("none.jsonl")}), {"none.jsonl", "No such file"});
  ExpectExit(1, Pub({folder_.path()}), {"Is a directory"});
  ExpectExit(1, Pub({"--type", "Orc"}), {"Orc"});
  schema_ = folder_.Write("bad.fbs", "table T {\n  a:integer;\n}\nroot_type T;");
  ExpectExit(1, Pub(), {"bad.fbs:2", "integer"});
}

TEST_F(PubTest, RecordingReplaysWithTypesIdsCellsAndTicks) {
  StartBroker();
  const Args types = {"--type", "Player", "--type", "game.Spark"};
  ExpectExit(1, Pub(types), {"needs a \"type\""}, kPutAda);

  const Process sub = Start({"sub", "t"});
  const Process pub = Start(Pub(types));
  Replay recorded("name");
  pub->Write(R"({"put":{"name":"ada"},"type":"Player","cell":7}
                {"put":{"name":"bob"},"type":"Player","cell":4611686018427387903}
                {"put":{"heat":1},"type":"Spark","id":"a"}
                {"put":{"heat":2},"type":"Spark","id":"b"}
                {"put":{"heat":3},"type":"Spark"}
                {"commit":1}
  )");
  ASSERT_TRUE(recorded.Follow(*sub, 1));
  pub->Write(R"({"patch":{"name":"ada"},"type":"Player","cell":0}
                {"remove":"a","type":"Spark"}
                {"patch":{"heat":20},"type":"Spark","id":"b"}
                {"put":{"heat":4},"type":"Spark","id":"a"}
                {"commit":2,"tick":99}
  )");
  ASSERT_TRUE(recorded.Follow(*sub, 2));
  pub->CloseInput();
  ASSERT_EQ(pub->Wait(), 0);
  sub->Signal(SIGTERM);
  ASSERT_EQ(sub->Wait(), 0);

  ExpectExit(0, Pub(types), {}, sub->output());
  std::multiset<json> replayed;
  for (const std::string& text : Lines(Run({"dump", "t"}).output)) {
    json line = json::parse(text);
    for (const char* varies : {"id", "digest", "time"}) line.erase(varies);
    replayed.insert(line);
  }
  EXPECT_EQ(replayed, json::parse(R"([
      {"put":{"name":"ada","hp":100,"x":0},"type":"game.Player"},
      {"put":{"name":"bob","hp":100,"x":0},"type":"game.Player","cell":4611686018427387903},
      {"put":{"heat":3},"type":"game.Spark"},
      {"put":{"heat":4},"type":"game.Spark"},
      {"put":{"heat":20},"type":"game.Spark"},
      {"commit":2,"verified":true,"tick":99}])")
                          .get<std::multiset<json>>());
}

TEST_F(PubTest, AReplayPublishesNoStateThatItsRecordingHadNotVerified) {
  StartBroker();
  ExpectExit(1, Pub(), {"input:6", "not verified"}, R"({"put":{"name":"ada","hp":1}}
    {"commit":4,"verified":false}
    {"put":{"name":"bob","hp":2}}
    {"commit":4,"verified":true}
    {"remove":"ada"}
    {"commit":6,"verified":false})");
  EXPECT_EQ(Dump(), Players({{"ada", 1}, {"bob", 2}}));
  EXPECT_TRUE(Has(Output({"dump", "t"}), {R"({"commit":1,)"}));
}

TEST_F(PubTest, RateAndRealtimePaceCommits) {
  StartBroker();
  const std::string recording = R"({"commit":1,"time":1700000000.9}
                                   {"commit":2,"time":1700000001.4}
                                   {"commit":3,"time":5})";
  for (const Args& pace : {Args{"--realtime"}, Args{"--rate", "4"}}) {
    const auto start = std::chrono::steady_clock::now();
    ExpectExit(0, Pub(pace), {}, recording);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 499ms) << pace[0];
  }
  ExpectExit(1, Pub({"--realtime"}), {"input:2", "\"time\""}, kPutAda);
}

TEST_F(PubTest, WaitsAloudForABrokerThatStartsLater) {
  ExpectExit(1, Pub({"--timeout", "0.1"}), {"timed out", endpoint_}, kPutAda);
  const Process pub = Start(Pub({folder_.Write("in.jsonl", kPutAda)}));
  ASSERT_TRUE(Says(*pub, "waiting for the broker at " + endpoint_));
  StartBroker();
  EXPECT_EQ(pub->Wait(), 0) << pub->errors();
  EXPECT_EQ(Dump(), Players({{"ada", 1}}));
}

TEST_F(PubTest, RefillsARestartedBrokerWhileItWaitsForInput) {
  StartBroker();
  const Process pub = Start(Pub());
  pub->Write(kPutAda);
  ASSERT_EQ(Dump(), Players({{"ada", 1}}));
  broker_->Kill();
  StartBroker();
  EXPECT_EQ(Dump(), Players({{"ada", 1}}));
}

TEST_F(PubTest, ReadsOnWhileTheBrokerIsGone) {
  StartBroker();
  const Process pub = Start(Pub());
  pub->Write(kPutAda);
  ASSERT_EQ(Dump(), Players({{"ada", 1}}));
  broker_->Kill();
  for (int i = 0; i < 5000; ++i) pub->Write(kBob);  // More than the pipe holds.
  pub->CloseInput();
  ASSERT_TRUE(Says(*pub, "has yet to ack"));
  StartBroker();
  EXPECT_EQ(pub->Wait(), 0) << pub->errors();
  EXPECT_EQ(Dump(), Players({{"ada", 1}, {"bob", 2}}));
}

TEST_F(PubTest, SignalEndsItWithinASecondAndReportsUnconfirmedCommits) {
  const auto expect_stop = [&](ChildProcess& pub) {
    ASSERT_TRUE(Says(pub, "waiting for the broker"));
    pub.Signal(SIGTERM);
    EXPECT_EQ(pub.Wait(1s), 1);
    EXPECT_TRUE(Has(pub.errors(), {"unconfirmed"}));
  };
  expect_stop(*Start(Pub({folder_.Write("in.jsonl", kPutAda)})));

  StartBroker();
  const Process pub = Start(Pub());
  pub->Write(kPutAda);
  ASSERT_EQ(Dump(), Players({{"ada", 1}}));
  broker_->Pause();
  pub->Write(kBob);
  pub->CloseInput();
  expect_stop(*pub);
}

TEST_F(PubTest, SecondPublisherFailsStandsByOrReplaces) {
  StartBroker();
  const Process first = Start(Pub({"--hold", folder_.Write("ada.jsonl", kPutAda)}));
  ASSERT_EQ(Dump(), Players({{"ada", 1}}));
  ExpectExit(1, Pub(), {"publisher"}, kBob);

  const Process standby = Start(
      Pub({"--if-taken", "standby", "--take-over", "--hold", folder_.Write("bob.jsonl", kBob)}));
  const Process sub = Start({"sub", "t"});
  ASSERT_TRUE(Says(*standby, "waiting for the topic's publisher to go"));
  first->Signal(SIGINT);
  EXPECT_EQ(first->Wait(), 0) << first->errors();
  Replay seen("name");
  ASSERT_TRUE(seen.Follow(*sub, 2));
  EXPECT_EQ(seen.entities(), Players({{"ada", 1}, {"bob", 2}}));

  ExpectExit(0, Pub({"--if-taken", "replace"}), {}, kBob);
  EXPECT_EQ(standby->Wait(), 1);
  EXPECT_EQ(Dump(), Players({{"bob", 2}}));
}

TEST_F(PubTest, HoldsInTheDirectWiringWhicheverSideBinds) {
  const std::string file = folder_.Write("in.jsonl", kPutAda);
  for (const auto& [ours, theirs] : {std::pair("--bind", "--connect"), {"--connect", "--bind"}}) {
    const std::string endpoint = FreeEndpoint();
    const Process pub = Start(Pub({ours, endpoint, file}));
    EXPECT_EQ(Dump("name", {theirs, endpoint}), Players({{"ada", 1}}));
    pub->Signal(SIGTERM);
    EXPECT_EQ(pub->Wait(), 0) << pub->errors();
  }
}

}  // namespace
}  // namespace mirrorbus::test
