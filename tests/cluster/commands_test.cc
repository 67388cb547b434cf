// A cluster as its users and its operator see it while nothing fails.
#include <set>

#include "absl/strings/str_cat.h"
#include "mirrorbus/bus.h"
#include "tests/cluster/fixture.h"

namespace mirrorbus::test {
namespace {

using ClusterCommands = ClusterTest;
using ClusterSettings = ProgramTest;

std::string PutPlayer(const std::string& name) {
  return absl::StrCat(R"({"put":{"name":")", name, "\"}}\n");
}

TEST_F(ClusterCommands, TopicsSpreadAndEveryBrokerServesListsAndRemovesThemAll) {
  StartMembers();
  constexpr size_t kTopics = 60;
  Bus bus = Bus::ViaBroker(seats_[0].endpoint).value();
  std::vector<Mirror> mirrors;
  size_t confirmed = 0;
  for (size_t i = 0; i < kTopics; ++i) {
    mirrors.push_back(bus.Subscribe<>(absl::StrCat("doc/", i), {.maps = true}).value());
    const auto count = [&](const Outcome& outcome) {
      confirmed += outcome.fate == Fate::kConfirmed;
    };
    ASSERT_TRUE(mirrors.back().Map("map")->Put("n", static_cast<int64_t>(i), count).ok());
  }
  ASSERT_TRUE(RunUntil([&] { return confirmed == kTopics; },
                       [&] { bus.Poll(std::chrono::milliseconds(10)); }));
  EXPECT_EQ(database_->Sql("SELECT count(DISTINCT broker) FROM mirrorbus.homes"), "3");

  Output(Pub(Via(1)), PutPlayer("ada"));
  for (size_t i = 0; i < kBrokers; ++i) {
    EXPECT_EQ(Output(Args{"map", "get", "doc/7", "map", "n"} + Via(i)), "7\n");
    EXPECT_EQ(Dump("name", Via(i)).size(), 1U);
    EXPECT_EQ(Lines(Output(Args{"ls", "--json"} + Via(i))).size(), kTopics + 1);
  }
  const size_t away = (HomeOf("t") + 1) % kBrokers;
  Output(Args{"rm", "t"} + Via(away));
  ExpectExit(1, Args{"rm", "t"} + Via(away), {"there is no topic"});
}

TEST_F(ClusterCommands, AServedPrefixHoldsOnEveryBrokerAndOutlastsThemAll) {
  StartMembers();
  constexpr size_t kTopics = 12;
  {
    Bus app = Bus::ViaBroker(seats_[0].endpoint).value();
    Service service = app.Serve("doc/").value();
    std::set<std::string> wanted;
    service.OnDemand([&](const std::string& topic, bool) { wanted.insert(topic); });
    ASSERT_TRUE(service.WaitLive(kPatience).ok());
    Bus bus = Bus::ViaBroker(seats_[1].endpoint).value();
    std::vector<Mirror> mirrors;
    for (size_t i = 0; i < kTopics; ++i)
      mirrors.push_back(bus.Subscribe<>(absl::StrCat("doc/", i), {.maps = true}).value());
    const auto poll = [&] {
      bus.Poll();
      app.Poll(std::chrono::milliseconds(5));
    };
    ASSERT_TRUE(RunUntil([&] { return wanted.size() == kTopics; }, poll));
    ASSERT_TRUE(
        WaitFor([&] { return !database_->Sql("SELECT 1 FROM mirrorbus.prefixes").empty(); }));
  }
  for (size_t i = 0; i < kBrokers; ++i) StopMember(i);
  StartMembers();
  Output(Args{"rm", "doc/*"} + Via(2));
  ASSERT_TRUE(WaitFor([&] { return database_->Sql("SELECT 1 FROM mirrorbus.prefixes").empty(); }));
  EXPECT_EQ(Output(Args{"map", "incr", "doc/1", "map", "n"} + Via(0)), "1\n");
}

TEST_F(ClusterCommands, ATextBackupMovesTopicsFromSqliteToPostgresAndBack) {
  const auto contents = [](const std::string& backup) {
    std::multiset<std::string> lines;
    for (const std::string& text : Lines(backup)) {
      nlohmann::json line = nlohmann::json::parse(text);
      for (const char* varies : {"commit", "digest", "time", "checksum"}) line.erase(varies);
      lines.insert(line.dump());
    }
    return lines;
  };
  const Args restore = {"--replace", "--durable"};
  StartBroker({"--data", folder_.Path("old")});
  Output(Pub({"--durable"}), PutPlayer("ада") + R"({"put":{"name":"b'ob","x":1.5},"cell":7})");
  Output({"map", "set", "doc", "meta", "title", R"("plan")"});
  const std::string players = Output({"dump", "t", "--all"});
  const std::string maps = Output({"dump", "doc", "--all"});
  ASSERT_TRUE(Has(players + maps, {"ада", "b'ob", "title"}));

  StartMember(0);
  Output(Pub(restore + Via(0)), players);
  Output(Args{"pub", "doc"} + restore + Via(0), maps);
  // Only the database has them then, and a broker that stops hands its topics over itself.
  StopMember(0);
  EXPECT_EQ(database_->Sql("SELECT count(*) FROM mirrorbus.brokers"), "0");
  StartMember(1);
  EXPECT_EQ(Lines(Output(Args{"ls", "--json"} + Via(1))).size(), 2U);
  const std::string moved_players = Output(Args{"dump", "t", "--all"} + Via(1));
  const std::string moved_maps = Output(Args{"dump", "doc", "--all"} + Via(1));
  EXPECT_EQ(contents(moved_players), contents(players));
  EXPECT_EQ(contents(moved_maps), contents(maps));

  broker_.reset();
  StartBroker({"--data", folder_.Path("new")});
  Output(Pub(restore), moved_players);
  Output(Args{"pub", "doc"} + restore, moved_maps);
  broker_.reset();
  StartBroker({"--data", folder_.Path("new")});
  EXPECT_EQ(contents(Output({"dump", "t", "--all"})), contents(players));
  EXPECT_EQ(Output({"map", "get", "doc", "meta", "title"}), "\"plan\"\n");
}

TEST_F(ClusterCommands, SeveralHostsNeedASynchronousStandbyUnlessThatIsWaived) {
  seats_[0].url = PostgresServer::UrlOf({primary_->port(), FreePort()});
  const std::vector<std::string> why = {"synchronous standby", "--cluster-allow-async"};
  ExpectExit(1, {"broker", "--cluster", seats_[0].url}, why);
  ChildProcess from_environment(
      {MIRRORBUS_PROGRAM, "broker", "--listen", endpoint_, "--cluster", "postgresql:///postgres"},
      {"PGUSER=postgres", "PGHOST=127.0.0.1,127.0.0.1", absl::StrCat("PGPORT=", primary_->port())});
  EXPECT_EQ(from_environment.Wait(), 1);
  EXPECT_TRUE(Has(from_environment.errors(), why));
  StartMember(0, {"--cluster-allow-async"});
}

TEST_F(ClusterCommands, BrokersWithAKeyAndAPasswordFileKeepRightsAndLogNoSecret) {
  database_->Sql(
      "CREATE ROLE bus LOGIN PASSWORD 'p@ss/w0rd'; "
      "GRANT CREATE ON DATABASE postgres TO bus");
  const std::string url = PostgresServer::UrlOf({FreePort(), primary_->port()}, "bus");
  const Finished refused = Run(
      {"broker", "--cluster", url, "--cluster-password-file", folder_.Write("wrong", "hunter2")});
  EXPECT_EQ(refused.code, 1);
  EXPECT_TRUE(Has(refused.errors, {"password authentication failed"}));
  EXPECT_FALSE(Has(refused.errors, {"hunter2"}));

  folder_.Write("password", "p@ss/w0rd\n");
  Output({"keygen", folder_.Path("broker")});
  const std::string config = folder_.Write(
      "broker.toml",
      absl::StrCat("cluster_allow_async = true\n",
                   "key_file = 'broker.key'\ncluster_password_file = 'password'\n[users.ada]\n",
                   "keys = ['", Lines(Output({"keygen", folder_.Path("ada")})).at(0), "']\n",
                   "subscribe = '*'\nwrite = 'open'\n"));
  for (Seat& seat : seats_) seat.url = url;
  StartMembers({"--config", config});
  const Args ada = {"--key", folder_.Path("ada.key"), "--server-key", folder_.Path("broker.pub")};
  for (size_t i = 0; i < kBrokers; ++i) {
    EXPECT_EQ(Output(Args{"map", "incr", "open", "map", "n"} + Via(i) + ada),
              absl::StrCat(i + 1, "\n"));
    ExpectExit(1, Args{"map", "incr", "shut", "map", "n"} + Via(i) + ada, {"write"});
    EXPECT_FALSE(Has(seats_.at(i).process->errors(), {"w0rd"}));
  }
}

TEST_F(ClusterSettings, FaultsAreNamedAndNoPartOfAPasswordIsShown) {
  if (!WhyNoPostgres().empty()) GTEST_SKIP() << WhyNoPostgres();
  const std::string at = absl::StrCat("@127.0.0.1:", FreePort(), "/db");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"postgresql://u:hunter2", "Connection refused"},
      {"mysql://u:hunter2", "postgresql://"},
      {"postgresql://u:hunter2%zz", "percent-encoded"},
      {"postgresql://u:hunter2/x", "%2F"},
      {"postgresql://u:x@hunter2", "%40"}};
  for (const auto& [start, cause] : cases) {
    const Finished finished = Run({"broker", "--cluster", start + at});
    EXPECT_EQ(finished.code, 1);
    EXPECT_TRUE(Has(finished.errors, {cause}));
    EXPECT_FALSE(Has(finished.errors, {"hunter2"})) << finished.errors;
  }
  const Args broker = {"broker", "--cluster", absl::StrCat("postgresql://u", at)};
  ExpectExit(2, broker + Args{"--data", folder_.Path("data")}, {"--data", "--cluster"});
  ExpectExit(1, broker + Args{"--config", folder_.Write("broker.toml", "data = 'data'")},
             {"data folder"});
  ExpectExit(1, broker + Args{"--takeover", "0.1"}, {"takeover"});
  ExpectExit(1, broker + Args{"--advertise", "tcp://0.0.0.0:7400"}, {"advertise"});
  ExpectExit(1, broker + Args{"--advertise", "broker1"}, {"advertise"});
  ExpectExit(1, {"broker", "--advertise", endpoint_}, {"cluster"});
}

}  // namespace
}  // namespace mirrorbus::test
