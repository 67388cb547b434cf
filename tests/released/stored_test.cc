// What release 0.1 stored, opened by today's broker. 0.1/stored/make.cc shows what is in it.
#include <gmock/gmock.h>

#include <array>
#include <csignal>
#include <list>
#include <set>

#include "boards_mirrorbus.h"
#include "lib/client/access.h"
#include "mirrorbus/detail/fields.h"
#include "tests/operator/fixture.h"
#include "tests/support/postgres_server.h"

namespace mirrorbus::test {
namespace {

using boards::Shape;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

enum class Medium { kSqlite, kPostgres, kBackup };

constexpr ClientId kAda{2925908153230897352U};
constexpr ClientId kBob{1063794299503106592U};
constexpr std::pair<const char*, const char*> kBackups[] = {
    {"board/1", "board-1.jsonl"}, {"minutes", "minutes.jsonl"}, {"room", "room.jsonl"}};

std::string StoredFile(const std::string& name) { return MIRRORBUS_STORED "/" + name; }

// A backup's entities in any order, and what kind of topic it says that they are of.
std::multiset<nlohmann::json> BackupContents(const std::string& backup) {
  std::multiset<nlohmann::json> contents;
  for (const std::string& text : Lines(backup)) {
    nlohmann::json line = nlohmann::json::parse(text);
    if (contents.empty()) {
      line.at("backup").erase("format");
      contents.insert(line.at("backup"));
    }
    line.erase("backup");
    if (line.contains("put")) contents.insert(line);
  }
  return contents;
}

using ReleasedBackup = ProgramTest;

TEST_F(ReleasedBackup, OfOneTypeRestoresWithASchemaThatHasOthers) {
  StartBroker();
  const std::string backup = ReadFile(StoredFile("players.jsonl"));
  const Args restore = {"pub", "t", "--replace", "--schema", StoredFile("players.fbs")};
  Output(restore, backup);
  const auto restored = [&] { return BackupContents(Output({"dump", "t", "--all"})); };
  EXPECT_EQ(restored(), BackupContents(backup));

  ExpectExit(1, restore + Args{"--type", "Player"}, {"first line is missing"},
             backup.substr(backup.find('\n')));
  ExpectExit(1, restore, {"cut short"}, Lines(backup).front());
  ExpectExit(1, restore, {"does not name its type"}, R"({"put":{"hp":7},"backup":{}})");
  const std::string twins = folder_.Write("twins.fbs", R"(
    table A (entity) { name:string (key); hp:ushort; }
    table B (entity) { name:string (key); hp:ushort; })");
  ExpectExit(1, {"pub", "t", "--replace", "--schema", twins}, {"--type, with one of A, B"}, backup);
  EXPECT_EQ(restored(), BackupContents(backup));
}

class ReleasedData : public KeyedTest, public testing::WithParamInterface<Medium> {
 protected:
  void SetUp() override {
    if (GetParam() == Medium::kPostgres) {
      if (!WhyNoPostgres().empty()) GTEST_SKIP() << WhyNoPostgres();
      postgres_.emplace().Sql(ReadFile(StoredFile("postgresql.sql")));
    } else if (GetParam() == Medium::kSqlite) {
      folder_.Write("data/mirrorbus.db", ReadFile(StoredFile("sqlite.db")));
    }
    Restart();
    if (GetParam() != Medium::kBackup) return;
    for (const auto& [topic, file] : kBackups) {
      Args restore = {"pub", topic, "--replace", "--durable", StoredFile(file)};
      if (topic == std::string("board/1"))
        restore = restore + Args{"--schema", StoredFile("boards.fbs")};
      Output(restore + As("app"));
    }
  }

  void Restart() {
    buses_.clear();
    if (broker_) {
      broker_->Signal(SIGTERM);
      ASSERT_EQ(broker_->Wait(), 0);
    }
    KeyFile("broker");
    const std::string client = "subscribe = '*'\nwrite = '*'\n";
    const std::string config =
        folder_.Write("broker.toml", "key_file = 'broker.key'\n" + UserTable("ada", client) +
                                         UserTable("bob", client) +
                                         UserTable("app", client + "publish = '*'\nadmin = '*'"));
    StartBroker(Args{"--config", config} + (postgres_ ? Args{"--cluster", postgres_->url()}
                                                      : Args{"--data", folder_.Path("data")}));
  }

  Bus& Connect(const std::string& user) {
    return buses_.emplace_back(Bus::ViaBroker(endpoint_, KeysOf(user)).value());
  }
  [[nodiscard]] bool Until(const std::function<bool()>& condition) {
    return RunUntil(condition, [this] {
      for (Bus& bus : buses_) bus.Poll(std::chrono::milliseconds(1));
    });
  }
  [[nodiscard]] bool Settled(const Mirror& mirror) {
    const auto done = [&] {
      return mirror.state() == MirrorState::kVerified && mirror.pending_mutations() == 0;
    };
    return Until([&] { return done() || mirror.state() == MirrorState::kFailed; }) && done();
  }

  static SubscribeOptions WithTokenOf(const std::string& user) {
    SubscribeOptions options;
    options.token = "the token of " + user + " for 0.1";
    options.maps = true;
    return options;
  }
  // Adds each confirmed sum to `sums`.
  static OnOutcome Collect(std::vector<int64_t>& sums) {
    return [&sums](const Outcome& outcome) {
      ASSERT_EQ(outcome.fate, Fate::kConfirmed) << outcome.reason;
      sums.push_back(std::get<int64_t>(outcome.result.value()));
    };
  }

  // It assigns no views, so those that clients have are the stored ones.
  Publisher OpenBoard() {
    PublishOptions options = {.durable = true, .authority = true, .assign_views = true};
    options.grace = std::chrono::hours(1);
    options.maps = options.auto_commit = true;
    Publisher board = Connect("app").Publish<Shape>("board/1", options).value();
    const auto vote = [](Transaction& tx, const boards::mb::ShapeView& ballot) {
      auto shape = tx.Edit<Shape>(ballot.name());
      tx.SetResult(shape.set_votes(shape.votes() + ballot.votes()).votes());
      return absl::OkStatus();
    };
    EXPECT_EQ(board.AddMutator<Shape>("vote", vote), absl::OkStatus());
    EXPECT_EQ(board.WaitLive(kPatience), absl::OkStatus());
    return board;
  }

  std::optional<PostgresServer> postgres_;
  std::list<Bus> buses_;
};

// A backup has no clients' records, prefixes or frames.
using ReleasedDatabase = ReleasedData;

TEST_P(ReleasedData, BacksUpAsItDidInTheRelease) {
  for (const auto& [topic, file] : kBackups) {
    EXPECT_EQ(BackupContents(Output(Args{"dump", topic, "--all"} + As("app"))),
              BackupContents(ReadFile(StoredFile(file))))
        << topic;
  }
  ExpectExit(0, Args{"dump", "board/1"} + As("app"), {"only dump --all shows its entities"});
}

TEST_P(ReleasedData, AClientOfHostedMapsComesBackAndItsWritesAreTakenOnce) {
  std::vector<int64_t> sums;
  for (int run = 0; run < 2; ++run) {
    if (run == 1) Restart();
    Mirror room = Connect("ada").Subscribe<>("room", WithTokenOf("ada")).value();
    EXPECT_EQ(room.client_id(), kAda);
    const SharedMap meta = room.Map("meta").value();
    for (int i = 0; i < 3; ++i) ASSERT_TRUE(meta.Increment("visits", 1, Collect(sums)).ok());
    ASSERT_TRUE(Settled(room)) << room.status();
    EXPECT_EQ(meta.Get("title"), MapValue("Café"));
    EXPECT_EQ(room.Map("files")->Fetch("bob", kPatience).value(), MapValue(std::string(300, 'b')));
  }
  EXPECT_THAT(sums, ElementsAre(4, 5, 6, 7, 8, 9));
}

TEST_P(ReleasedData, ClientsOfAnApplicationComeBackAndTheirWritesAreTakenOnce) {
  std::vector<int64_t> sums;
  for (const std::string user : {"ada", "bob"}) {
    if (user == "bob") Restart();
    Mirror mirror = Connect(user).Subscribe<Shape>("board/1", WithTokenOf(user)).value();
    for (const int64_t votes : {100, 200, 400}) {
      ASSERT_TRUE(
          mirror.Mutate<Shape>("vote", {.name = "title", .votes = votes}, Collect(sums)).ok());
    }
    const Publisher board = OpenBoard();
    ASSERT_TRUE(Settled(mirror)) << mirror.status();
    EXPECT_TRUE(mirror.Collection<Shape>().Find(user)) << "its private cell";
  }
  EXPECT_THAT(sums, ElementsAre(133, 333, 733, 833, 1033, 1433));
}

TEST_P(ReleasedDatabase, HasItsClientsRecords) {
  for (const auto& [topic, taken] : {std::pair("board/1", "ada 3"), {"room", "ada 4"}}) {
    Mirror mirror =
        detail::Access::Subscribe(Connect("app"), topic, {}, {}, /*everything=*/true).value();
    ASSERT_TRUE(Settled(mirror)) << mirror.status();
    std::vector<std::string> records;
    for (const detail::Rows* rows : detail::Access::Collections(mirror)) {
      if (rows->type().name != "mirrorbus.builtin.ClientRecord") continue;
      constexpr size_t kTaken = 3;
      constexpr size_t kUser = 6;
      for (auto row = rows->From(0); row.Exists(); row = rows->From(row.Id().slot + 1)) {
        records.push_back(std::string(codec::GetText(row, kUser)) + " " +
                          std::to_string(detail::Load<uint64_t>(row.Fixed(kTaken))));
      }
    }
    EXPECT_THAT(records,
                UnorderedElementsAre(taken, topic == std::string("room") ? "bob 8" : "bob 3"));
  }
}

TEST_P(ReleasedDatabase, AClientKeepsItsPlayerAndItsAssignedView) {
  Publisher board = OpenBoard();
  Mirror mirror = Connect("bob").Subscribe<Shape>("board/1", WithTokenOf("bob")).value();
  ASSERT_TRUE(mirror.Mutate<Shape>("vote", {.name = "line", .votes = 1}).ok());
  ASSERT_TRUE(Settled(mirror)) << mirror.status();
  std::vector<std::string> names;
  for (const auto shape : mirror.Collection<Shape>()) names.emplace_back(shape.name());
  EXPECT_THAT(names, UnorderedElementsAre("title", "line", "bob"));
  const EntityId player = board.Collection<Shape>().Find("bob").value().Id();
  EXPECT_THAT(board.lobby(), testing::Contains(LobbyEntry{kBob, player, true}));
}

TEST_P(ReleasedDatabase, ARecordStillBelongsToItsUser) {
  Mirror room = Connect("ada").Subscribe<>("room", WithTokenOf("bob")).value();
  EXPECT_EQ(room.WaitVerified(kPatience).code(), absl::StatusCode::kAlreadyExists);
}

TEST_P(ReleasedDatabase, HasASnapshotOfSeveralFramesAndTheDeltaAfterIt) {
  Mirror archive = Connect("ada").Subscribe<boards::Page>("archive").value();
  ASSERT_TRUE(Settled(archive)) << archive.status();
  uint32_t number = 0;
  for (const auto page : archive.Collection<boards::Page>()) {
    EXPECT_EQ(page.number(), number);
    EXPECT_TRUE(page.text() == (number == 40 ? "the end" : std::string(65536, 'a' + number % 26)));
    ++number;
  }
  EXPECT_EQ(number, 41U);
}

TEST_P(ReleasedDatabase, AServedPrefixIsStillItsApplications) {
  Mirror fresh = Connect("ada").Subscribe<>("board/2", WithTokenOf("ada")).value();
  std::vector<int64_t> sums;
  ASSERT_TRUE(fresh.Map("m")->Increment("k", 1, Collect(sums)).ok());
  // Had the broker hosted that topic, it would have confirmed the write by the end of these.
  Mirror hosted = buses_.back().Subscribe<>("elsewhere", WithTokenOf("ada")).value();
  for (int i = 0; i < 5; ++i) {
    ASSERT_TRUE(hosted.Map("m")->Increment("k").ok());
    ASSERT_TRUE(Settled(hosted)) << hosted.status();
  }
  EXPECT_THAT(sums, ElementsAre());

  PublishOptions options = {.durable = true, .authority = true};
  options.maps = options.auto_commit = true;
  const Publisher application = Connect("app").Publish<>("board/2", options).value();
  ASSERT_TRUE(Settled(fresh)) << fresh.status();
  EXPECT_THAT(sums, ElementsAre(1));
}

std::string MediumName(const testing::TestParamInfo<Medium>& info) {
  return std::array{"Sqlite", "Postgres", "Backup"}[static_cast<size_t>(info.param)];
}

INSTANTIATE_TEST_SUITE_P(Released, ReleasedData,
                         testing::Values(Medium::kSqlite, Medium::kPostgres, Medium::kBackup),
                         MediumName);
INSTANTIATE_TEST_SUITE_P(Released, ReleasedDatabase,
                         testing::Values(Medium::kSqlite, Medium::kPostgres), MediumName);

}  // namespace
}  // namespace mirrorbus::test
