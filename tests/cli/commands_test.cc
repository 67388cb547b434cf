// Usage, and the commands that serve and read topics.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <csignal>

#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

using nlohmann::json;
using CommandsTest = ProgramTest;

constexpr char kAda[] = R"({"put":{"name":"ada"}})";

TEST_F(CommandsTest, BadUsageExitsWith2) {
  const std::vector<std::pair<Args, std::string>> cases = {
      {{}, "broker"},
      {{"frobnicate"}, "frobnicate"},
      {{"broker", "--listen", endpoint_, "--keep-abandoned", "-1"}, "--keep-abandoned"},
      {{"pub", "t"}, "--schema"},
      {Pub({"--rate", "0"}), "--rate"},
      {Pub({"--rate", "5", "--realtime"}), "excludes"},
      {Pub({"--if-taken", "steal"}), "standby"},
      {Pub({"--take-over", "--bind", endpoint_}), "excludes"},
      {{"sub"}, "TOPIC"},
      {{"sub", "t", "--bind", endpoint_, "--broker", endpoint_}, "excludes"},
      {{"sub", "t", "--connect", endpoint_, "--max-rate", "1"}, "excludes"},
      {{"sub", "t", "--connect", endpoint_, "--cell", "1"}, "excludes"},
      {{"dump", "t", "--cell", "-1"}, "--cell"},
      {{"dump", "t", "--cell", "1x"}, "--cell"},
      {{"dump", "t", "--cell", "4611686018427387904"}, "--cell"},
      {{"dump", "t", "--timeout", "nan"}, "--timeout"},
      {{"ls", "--bind", endpoint_}, "--bind"},
      {{"rm"}, "TOPIC"},
      {{"new", "Player"}, "FIELD"},
      {{"gen", schema_}, "--out"},
      {{"check", schema_}, "NEW"},
  };
  for (const auto& [args, part] : cases) ExpectExit(2, args, {part});
}

TEST_F(CommandsTest, HelpGoesToStandardOutput) {
  const Finished help = Run({"pub", "--help"});
  EXPECT_EQ(help.code, 0);
  EXPECT_TRUE(Has(help.output, {"--schema", "--realtime"}));
}

TEST_F(CommandsTest, BrokerListensOnEveryEndpointAndStopsCleanly) {
  const std::string ipc = "ipc://" + folder_.Path("socket");
  StartBroker({"--listen", ipc});
  ExpectExit(0, Pub({"--broker", ipc}), {}, kAda);
  EXPECT_EQ(Dump().size(), 1);
  ExpectExit(1, {"broker", "--listen", endpoint_}, {endpoint_, "in use"});
  broker_->Signal(SIGTERM);
  EXPECT_EQ(broker_->Wait(), 0);

  const Process from_environment = Start({"broker"});
  ASSERT_TRUE(Says(*from_environment, "listening on " + endpoint_));
  from_environment->Signal(SIGINT);
  EXPECT_EQ(from_environment->Wait(), 0);
}

TEST_F(CommandsTest, BrokerDropsAnAbandonedTopicWhenToldTo) {
  StartBroker({"--keep-abandoned", "0.1"});
  ExpectExit(0, Pub(), {}, kAda);
  EXPECT_TRUE(WaitFor([&] {
    const Finished ls = Run({"ls"});
    return ls.code == 0 && ls.output.empty();
  }));
}

TEST_F(CommandsTest, LsListsTopicsAndRmDropsOnlyThoseWithNoPublisher) {
  StartBroker();
  ExpectExit(0, {"pub", "zone \"1\"", "--schema", schema_}, {}, kAda);
  const Process pub = Start(Pub({"--hold", folder_.Write("empty.jsonl", "")}));
  ASSERT_EQ(Dump().size(), 0);

  EXPECT_TRUE(Has(Run({"ls"}).output, {"TOPIC", "zone \"1\"", "game.Player", "yes", "no"}));
  EXPECT_EQ(json::parse(Run({"ls", "zone", "--json"}).output), json::parse(R"(
      {"topic":"zone \"1\"", "has_publisher":false, "commit":1, "entities":1, "subscribers":0,
       "types":["game.Player"]})"));

  ExpectExit(1, {"rm", "t"}, {"publisher"});
  ExpectExit(1, {"rm", "zone"}, {"zone"});
  ExpectExit(0, {"rm", "zone \"1\""}, {});
  EXPECT_EQ(json::parse(Run({"ls", "--json"}).output)["topic"], "t");
}

TEST_F(CommandsTest, TimeoutsNameWhatIsMissing) {
  for (const char* command : {"sub", "dump", "ls", "rm"}) {
    ExpectExit(1, {command, "t", "--timeout", "0.1"}, {endpoint_});
  }
  ExpectExit(1, {"dump", "t", "--broker", "nonsense"}, {"nonsense"});
  StartBroker();
  ExpectExit(1, {"dump", "t", "--timeout", "2"}, {"no such topic"});
}

TEST_F(CommandsTest, StatsEndStandardErrorOnSuccessAndFailure) {
  const auto stats = [&](const char* timeout) {
    return json::parse(Lines(Run({"dump", "t", "--stats", "--timeout", timeout}).errors).back());
  };
  EXPECT_EQ(stats("0")["frames"], 0);
  EXPECT_EQ(stats("0").at("age_us"), nullptr);
  StartBroker();
  ExpectExit(0, Pub(), {}, kAda);
  const json counters = stats("30");
  EXPECT_EQ(counters["baselines"], 1);
  EXPECT_GT(counters["bytes"], 0);
  EXPECT_GT(counters.at("link").at("bytes_received"), counters["bytes"]);
  EXPECT_GT(counters.at("link").at("round_trip_us"), 0);
  EXPECT_GT(counters.at("age_us"), 0);
  for (const char* name : {"frames_lost", "stale_refs", "divergences", "repairs"}) {
    EXPECT_EQ(counters[name], 0) << name;
  }
}

TEST_F(CommandsTest, SubFollowsARestartedPublisherToAnotherType) {
  StartBroker();
  const Process sub = Start({"sub", "t", "--max-rate", "100", "--hold-on-gap"});
  Replay seen("name");
  ExpectExit(0, Pub(), {}, kAda);
  ASSERT_TRUE(seen.Follow(*sub, 1));
  ExpectExit(0, Pub({"--type", "Spark"}), {}, "{\"commit\":1}\n{\"put\":{\"heat\":5}}");
  ASSERT_TRUE(seen.Follow(*sub, 2));
  ASSERT_EQ(seen.entities().size(), 1);
  EXPECT_EQ(seen.entities().begin()->second["heat"], 5);
  EXPECT_TRUE(Has(sub->output(), {R"("type":"game.Spark")"}));

  broker_->Kill();
  EXPECT_TRUE(Says(*sub, "stale"));
  sub->Signal(SIGINT);
  EXPECT_EQ(sub->Wait(), 0);
}

// `sub`, with its output sent on by the shell.
ChildProcess SubInShell(const std::string& endpoint, const std::string& script,
                        Args environment = {}) {
  return ChildProcess({"bash", "-o", "pipefail", "-c", script, "bash", MIRRORBUS_PROGRAM, "sub",
                       "t", "--broker", endpoint},
                      std::move(environment));
}

TEST_F(CommandsTest, SubEndsQuietlyWhenItsReaderLeavesAndLoudlyOnAFullDisk) {
  StartBroker();
  ExpectExit(0, Pub(), {}, kAda);
  ChildProcess piped = SubInShell(endpoint_, R"("$@" | head -n 1)");
  EXPECT_EQ(piped.Wait(), 0);
  EXPECT_EQ(piped.output(), "{\"put\":{\"name\":\"ada\",\"hp\":100,\"x\":0}}\n");
  EXPECT_FALSE(Has(piped.errors(), {"cannot write"}));

  ChildProcess full = SubInShell(endpoint_, R"(exec "$@" >/dev/full)");
  EXPECT_EQ(full.Wait(), 1);
  EXPECT_TRUE(Has(full.errors(), {"No space left"}));
  EXPECT_EQ(SubInShell(endpoint_, R"(exec "$@" >&-)").Wait(), 1);
}

TEST_F(CommandsTest, SubStopsOnASignalWhileNobodyReadsItsOutput) {
  StartBroker();
  std::string players;
  for (int i = 0; i < 5000; ++i) players += "{\"put\":{\"name\":\"" + std::to_string(i) + "\"}}\n";
  ExpectExit(0, Pub(), {}, players);
  const std::string path = folder_.Path("pipe");
  Checked(mkfifo(path.c_str(), 0600), "mkfifo");
  const Descriptor unread(Checked(open(path.c_str(), O_RDWR | O_CLOEXEC), "open"));
  ChildProcess sub = SubInShell(endpoint_, R"(exec "$@" >"$PIPE")", {"PIPE=" + path});
  ASSERT_TRUE(WaitFor([&] {
    pollfd room = {.fd = unread.get(), .events = POLLOUT};
    return poll(&room, 1, 0) == 0;
  }));
  sub.Signal(SIGTERM);
  EXPECT_EQ(sub.Wait(), 0) << sub.errors();
}

}  // namespace
}  // namespace mirrorbus::test
