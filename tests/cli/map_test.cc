#include <csignal>
#include <set>

#include "mirrorbus/bus.h"
#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

class MapCommandTest : public ProgramTest {
 protected:
  static Args Map(const std::string& verb, const Args& more = {}) {
    return Args{"map", verb, "t", "m"} + more;
  }
};

TEST_F(MapCommandTest, EveryKindOfValueReadsBackAsItWasSet) {
  StartBroker();
  const std::vector<std::pair<std::string, std::string>> values = {
      {"false", "false"},
      {"-9223372036854775808", "-9223372036854775808"},
      {"18446744073709551615", "18446744073709551615"},
      {"1e2", "100.0"},
      {"-0.5", "-0.5"},
      {R"("\u00e9\n\u001b")", R"("é\n\u001b")"},
      {R"("")", R"("")"},
      {"null", "null"},
      {R"({"$bytes":[0,255]})", R"({"$bytes":[0,255]})"},
      {"{\"a\":\r\n[1.50,\"x\"]}\n", R"({"a":[1.50,"x"]})"}};
  for (const auto& [given, printed] : values) {
    EXPECT_EQ(Output(Map("set", {"ключ", given})), "");
    EXPECT_EQ(Output(Map("get", {"ключ"})), printed + '\n');
  }
}

TEST_F(MapCommandTest, ListsInOrderAndDeletes) {
  StartBroker();
  EXPECT_EQ(Output(Map("list")), "");
  const std::string large = '"' + std::string(300'000, 'x') + '"';
  Output(Map("set", {"b", "-", "--lazy"}), "\xEF\xBB\xBF" + large + "\r\n");
  Output(Map("set", {"c", "3"}));
  Output(Map("set", {"a", "1"}));
  Output({"map", "set", "t", "other", "z", "1"});
  Output(Map("del", {"c"}));
  Output(Map("del", {"never set"}));
  EXPECT_EQ(Lines(Output(Map("list"))),
            (Args{R"({"key":"a","value":1})", R"({"key":"b","value":)" + large + '}'}));
  EXPECT_EQ(Output(Map("get", {"b"})), large + '\n');
  EXPECT_TRUE(Has(Output({"ls"}), {"  (maps)\n"}));
  ExpectExit(1, Map("get", {"c"}), {R"(map "m" has no key "c")"});
}

TEST_F(MapCommandTest, IncrementsThatRaceEachGetASumOfTheirOwn) {
  StartBroker();
  std::vector<Process> racers(8);
  for (Process& racer : racers) racer = Start(Map("incr", {"n"}));
  std::set<int> sums;
  for (const Process& racer : racers) {
    ASSERT_EQ(racer->Wait(), 0) << racer->errors();
    sums.insert(std::stoi(racer->output()));
  }
  EXPECT_EQ(sums, (std::set{1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(Output(Map("incr", {"n", "-10"})), "-2\n");
  EXPECT_EQ(Output(Map("incr", {"n", "0.5"})), "-1.5\n");
  Output(Map("set", {"s", R"("text")"}));
  ExpectExit(1, Map("incr", {"s"}), {"rejected", "number"});
}

TEST_F(MapCommandTest, WatchPrintsWhatIsThereAndThenEachChange) {
  StartBroker();
  Output(Map("set", {"a1", "1"}));
  const Process watch = Start(Map("watch", {"--match", "a[0-9]"}));
  const auto next = [&watch] { return nlohmann::json::parse(watch->ReadLine().value()); };
  const nlohmann::json first = next();
  EXPECT_EQ(first["key"], "a1");
  EXPECT_EQ(first["value"], 1);

  const Args same_client = {"--token-file", folder_.Write("token", "0123456789abcdef\n")};
  Output(Map("set", {"a10", "0"}));
  Output(Map("set", {"a1", "2"}) + same_client);
  const nlohmann::json changed = next();
  EXPECT_EQ(changed["value"], 2);
  EXPECT_EQ(changed["previous"], 1);
  EXPECT_NE(changed["client"], first["client"]);
  Output(Map("del", {"a1"}) + same_client);
  EXPECT_EQ(next(),
            (nlohmann::json{
                {"key", "a1"}, {"removed", true}, {"previous", 2}, {"client", changed["client"]}}));
  watch->Signal(SIGTERM);
  EXPECT_EQ(watch->Wait(), 0);
}

TEST_F(MapCommandTest, MapInACellReachesOnlyItsViewers) {
  StartBroker();
  Output(Map("set", {"k", "1", "--cell", "7"}));
  EXPECT_EQ(Output(Map("get", {"k", "--cell", "7"})), "1\n");
  EXPECT_EQ(Output(Map("list", {"--cell", "8"})), "");
}

TEST_F(MapCommandTest, WriteWaitsForABrokerThatIsRestarting) {
  const Args data = {"--data", folder_.Path("data")};
  StartBroker(data);
  EXPECT_EQ(Output(Map("incr", {"n"})), "1\n");
  broker_->Kill();
  ExpectExit(1, Map("incr", {"n", "--timeout", "0.2"}), {"timed out", endpoint_});
  const Process waiting = Start(Map("incr", {"n"}));
  StartBroker(data);
  EXPECT_EQ(waiting->Wait(), 0) << waiting->errors();
  EXPECT_EQ(waiting->output(), "2\n");
}

TEST_F(MapCommandTest, VetoFailsTheWriteAndIsNotSkippedWhileTheAuthorityIsDown) {
  StartBroker();
  {
    Bus bus = Bus::ViaBroker(endpoint_).value();
    Publisher authority =
        bus.Publish<>("t", {.authority = true, .maps = true, .auto_commit = true}).value();
    authority.AddMapVeto([](const MapChange&) { return absl::AbortedError("read only today"); });
    ASSERT_TRUE(authority.WaitLive(kPatience).ok());
    const Process set = Start(Map("set", {"k", "1"}));
    ASSERT_TRUE(
        RunUntil([&] { return !set->Running(); }, [&] { bus.Poll(std::chrono::milliseconds(5)); }));
    EXPECT_EQ(set->Wait(), 1);
    EXPECT_TRUE(Has(set->errors(), {"rejected", "read only today"}));
  }
  ExpectExit(1, Map("set", {"k", "1", "--timeout", "0.5"}), {"timed out"});
  EXPECT_EQ(Output(Map("list")), "");
}

TEST_F(MapCommandTest, BadUsageNeedsNoBroker) {
  ExpectExit(2, {"map"}, {"mirrorbus map --help"});
  ExpectExit(2, Map("put", {"k", "1"}), {"mirrorbus map --help"});
  ExpectExit(2, Map("get"), {"KEY", "mirrorbus map get --help"});
  ExpectExit(2, Map("set", {"k"}), {"JSON"});
  ExpectExit(2, Map("set", {"k", "hello"}), {"not valid JSON", "needs its quotes"});
  ExpectExit(2, Map("set", {"k", "1e999"}), {"the value"});
  ExpectExit(1, Map("watch", {"--match", "("}), {"missing )"});
}

}  // namespace
}  // namespace mirrorbus::test
