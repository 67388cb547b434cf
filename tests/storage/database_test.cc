// What any storage::Database must do, and then what the one on SQLite does about its files.
#include <sqlite3.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "brokers/storage/steps.h"
#include "tests/storage/member.h"
#include "tests/storage/shop.h"
#include "tests/support/postgres_server.h"

namespace mirrorbus::test {
namespace {

using absl::StatusCode;
using storage::Write;
using testing::ElementsAre;

enum class Engine { kSqlite, kPostgres };

class AnyDatabase : public testing::TestWithParam<Engine> {
 protected:
  void SetUp() override {
    if (GetParam() == Engine::kPostgres) {
      if (!WhyNoPostgres().empty()) GTEST_SKIP() << WhyNoPostgres();
      server_.emplace();
    }
    Reopen();
  }

  absl::StatusOr<std::unique_ptr<storage::Database>> Open() const {
    if (server_) return std::make_unique<Member>(server_->url());
    return storage::OpenSqlite(folder_.path());
  }
  void Commit(const std::vector<Write>& writes) { Ok(database_->Commit(writes)); }
  void Reopen() {
    database_.reset();
    database_ = Must(Open());
  }

  const ScratchFolder folder_;
  std::optional<PostgresServer> server_;
  std::unique_ptr<storage::Database> database_;
};

TEST_P(AnyDatabase, KeepsFramesInOrderAndTheLastRecord) {
  const std::string binary("\0\xff'", 3);
  const std::string odd = "'; DROP TABLE topics; -- \xff";
  const Write last = WriteOf(Write::Kind::kAppend, "a", 3, {binary});
  const Write other = WriteOf(Write::Kind::kReplace, odd, 1, {"other"});
  Commit({WriteOf(Write::Kind::kReplace, "a", 1, {"1", "2"}), other});
  Commit({last});
  Reopen();
  EXPECT_THAT(FramesOf(*database_, "a"), ElementsAre("1", "2", binary));
  EXPECT_THAT(FramesOf(*database_, odd), ElementsAre("other"));
  EXPECT_THAT(FramesOf(*database_, "absent"), ElementsAre());
  EXPECT_THAT(Must(database_->List()).topics,
              testing::UnorderedElementsAre(last.record, other.record));
}

TEST_P(AnyDatabase, ReplacingAndErasingLeaveNothingBehind) {
  Commit({WriteOf(Write::Kind::kReplace, "a", 1, {"1", "2", "3"}),
          WriteOf(Write::Kind::kReplace, "b", 1, {"4", "5"})});
  Commit({WriteOf(Write::Kind::kReplace, "a", 2, {"6"}), WriteOf(Write::Kind::kErase, "b", 0, {}),
          WriteOf(Write::Kind::kErase, "absent", 0, {})});
  Commit({WriteOf(Write::Kind::kReplace, "c", 1, {"7"})});
  Reopen();
  EXPECT_THAT(FramesOf(*database_, "a"), ElementsAre("6"));
  EXPECT_THAT(FramesOf(*database_, "b"), ElementsAre());
  EXPECT_THAT(FramesOf(*database_, "c"), ElementsAre("7"));
  EXPECT_EQ(Must(database_->List()).topics.size(), 2U);
}

// Each fills a step.
std::vector<std::string> LargeFrames(std::string_view letters) {
  std::vector<std::string> frames;
  for (const char letter : letters) frames.emplace_back(storage::kStepBytes * 2 / 3, letter);
  return frames;
}

TEST_P(AnyDatabase, AWriteInStepsIsAllOrNothingAndOthersWriteBetweenThem) {
  std::vector<std::string> expected;
  uint64_t others = 0;
  for (const Write::Kind kind :
       {Write::Kind::kReplace, Write::Kind::kAppend, Write::Kind::kReplace}) {
    const std::vector<std::string> before = expected;
    const std::vector<std::string> frames = LargeFrames(before.size() == 3 ? "def"
                                                        : before.empty()   ? "abc"
                                                                           : "ghi");
    if (kind == Write::Kind::kReplace) expected.clear();
    expected.insert(expected.end(), frames.begin(), frames.end());
    size_t pauses_before_it = 0;
    Ok(database_->CommitInSteps(WriteOf(kind, "large", 1, frames), [&] {
      const std::vector<std::string> seen = FramesOf(*database_, "large");
      EXPECT_TRUE(seen == before || seen == expected);
      pauses_before_it += seen == before ? 1 : 0;
      Commit({WriteOf(Write::Kind::kReplace, absl::StrCat("other ", ++others), 1, {"x"})});
    }));
    EXPECT_GE(pauses_before_it, frames.size() - 1);
    size_t pauses = 0;
    EXPECT_EQ(Must(database_->ReadInSteps("large", [&] { ++pauses; })).size(), expected.size());
    EXPECT_GE(pauses, expected.size() - 1);
    EXPECT_TRUE(FramesOf(*database_, "large") == expected);
  }
  Ok(database_->CommitInSteps(WriteOf(Write::Kind::kErase, "large", 0, {}), [] {}));
  Reopen();
  EXPECT_EQ(Must(database_->List()).topics.size(), others);
  for (uint64_t i = 1; i <= others; ++i)
    EXPECT_THAT(FramesOf(*database_, absl::StrCat("other ", i)), ElementsAre("x"));
  if (server_) {
    EXPECT_EQ(server_->Sql("SELECT count(*) FROM mirrorbus.frames"), absl::StrCat(others));
  }
}

TEST_P(AnyDatabase, AWriteThatStopsBetweenItsStepsLeavesNoTrace) {
  Commit({WriteOf(Write::Kind::kReplace, "a", 1, {"1"})});
  std::vector<std::string> expected = {"1"};
  for (const Write::Kind kind : {Write::Kind::kReplace, Write::Kind::kAppend}) {
    int pauses = 0;
    const auto stop = [&] {
      if (++pauses == 2) throw std::runtime_error("the broker is killed");
    };
    EXPECT_THROW(
        database_->CommitInSteps(WriteOf(kind, "a", 2, LargeFrames("abcd")), stop).IgnoreError(),
        std::runtime_error);
    Reopen();
    Commit({WriteOf(Write::Kind::kAppend, "a", 3, {"2"})});
    expected.emplace_back("2");
    EXPECT_TRUE(FramesOf(*database_, "a") == expected);
  }
  Ok(database_->CommitInSteps(WriteOf(Write::Kind::kReplace, "b", 1, {"3"}), [] {}));
  EXPECT_THAT(FramesOf(*database_, "b"), ElementsAre("3"));
  if (server_) {
    EXPECT_EQ(server_->Sql("SELECT count(*) FROM mirrorbus.frames"), "4");
  }
}

TEST_P(AnyDatabase, KeepsPrefixes) {
  const std::vector<storage::Prefix> prefixes = {{"", ""}, {"docs/", "editor"}};
  const std::vector<storage::Prefix> old = {{"old/", ""}};
  Ok(database_->ChangePrefixes({}, old));
  Ok(database_->ChangePrefixes(old, prefixes));
  Reopen();
  EXPECT_THAT(Must(database_->List()).prefixes, testing::UnorderedElementsAreArray(prefixes));
}

TEST_P(AnyDatabase, RefusesASecondBrokerUntilTheFirstHasGone) {
  const std::vector<Write> writes = {WriteOf(Write::Kind::kAppend, "a", 1, {"1"})};
  const auto write_as_second = [&] {
    const auto second = Open();
    return second.ok() ? (*second)->Commit(writes) : second.status();
  };
  Commit(writes);
  // A folder is one broker's as a whole, and a cluster's database topic by topic.
  EXPECT_TRUE(Fails(write_as_second(), server_ ? StatusCode::kAborted : StatusCode::kAlreadyExists,
                    "another broker"));
  database_.reset();
  Ok(write_as_second());
  Reopen();
  EXPECT_THAT(FramesOf(*database_, "a"), ElementsAre("1", "1"));
}

TEST_P(AnyDatabase, KeepsFramesThatAreEmptyOrLargerThanASocketsBuffer) {
  const std::vector<std::string> frames = {std::string(8 << 20, 'a'), "",
                                           std::string(8 << 20, 'b')};
  Commit({WriteOf(Write::Kind::kReplace, "a", 1, frames)});
  EXPECT_TRUE(FramesOf(*database_, "a") == frames);
}

INSTANTIATE_TEST_SUITE_P(Sqlite, AnyDatabase, testing::Values(Engine::kSqlite),
                         [](const auto&) { return "File"; });
INSTANTIATE_TEST_SUITE_P(Postgres, AnyDatabase, testing::Values(Engine::kPostgres),
                         [](const auto&) { return "Server"; });

class SqliteFile : public testing::Test {
 protected:
  SqliteFile() { std::filesystem::copy_file(MIRRORBUS_STORED_FIXTURES "/format-1.db", path_); }

  void Execute(const char* statement) const {
    sqlite3* handle = nullptr;
    sqlite3_open(path_.c_str(), &handle);
    EXPECT_EQ(sqlite3_exec(handle, statement, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(handle);
  }
  // As a broker starts.
  absl::Status Open() const {
    const auto database = storage::OpenSqlite(folder_.path());
    return database.ok() ? (*database)->List().status() : database.status();
  }

  const ScratchFolder folder_;
  const std::string path_ = folder_.Path("mirrorbus.db");
};

constexpr char kFixtureItems[] = "apple=3 pear=-2";

// It fails if the tables, the frames, the descriptors or the digest change.
TEST_F(SqliteFile, OpensTheFixtureOfFormat1) {
  const auto database = Must(storage::OpenSqlite(folder_.path()));
  EXPECT_EQ(StoredItems(*database), kFixtureItems);
  const storage::Catalog catalog = Must(database->List());
  ASSERT_EQ(catalog.topics.size(), 1U);
  EXPECT_EQ(catalog.topics[0].commit, 5U);
  EXPECT_TRUE(catalog.topics[0].claimed);
  EXPECT_THAT(catalog.prefixes, ElementsAre(storage::Prefix{"docs/", ""}));
}

TEST_F(SqliteFile, OnceOpenedItHasFormat2SoThatTheReleaseRefusesIt) {
  constexpr size_t kLastByteOfUserVersion = 63;
  ASSERT_EQ(ReadFile(path_).at(kLastByteOfUserVersion), 1);
  Ok(Open());
  EXPECT_EQ(ReadFile(path_).at(kLastByteOfUserVersion), 2);
}

TEST_F(SqliteFile, ANewerFormatIsRefusedAndLeftAlone) {
  Execute("PRAGMA user_version=3");
  const std::string before = ReadFile(path_);
  EXPECT_TRUE(Fails(Open(), StatusCode::kFailedPrecondition, "format version 3"));
  EXPECT_EQ(ReadFile(path_), before);
}

TEST_F(SqliteFile, AFileThatIsEmptyCutShortOrSomethingElseIsNotAFreshStart) {
  const std::string whole = ReadFile(path_);
  for (const std::string& contents :
       {std::string(), whole.substr(0, whole.size() / 2), std::string(8192, 'x')}) {
    folder_.Write("mirrorbus.db", contents);
    EXPECT_TRUE(Fails(Open(), StatusCode::kDataLoss, "mirrorbus.db is damaged"));
    EXPECT_EQ(ReadFile(path_), contents);
  }
  folder_.Write("mirrorbus.db", whole);
  Execute("PRAGMA application_id=7");
  EXPECT_TRUE(Fails(Open(), StatusCode::kDataLoss, "not a mirrorbus database"));
}

TEST_F(SqliteFile, AFileThatHasGoneIsNotAFreshStart) {
  Ok(Open());
  std::filesystem::remove(path_);
  EXPECT_TRUE(Fails(Open(), StatusCode::kDataLoss, "is missing"));
}

TEST_F(SqliteFile, AFlippedBitGivesAnErrorOrTheWholeState) {
  const std::string whole = ReadFile(path_);
  int errors = 0;
  for (size_t at = 0; at < whole.size(); at += whole[at] == 0 ? 211 : 13) {
    const ScratchFolder copy;
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
    copy.Write("mirrorbus.db", flipped);
    const auto database = storage::OpenSqlite(copy.path());
    const bool listed = database.ok() && (*database)->List().ok();
    const std::string items = listed ? StoredItems(**database) : "damaged";
    if (items == kFixtureItems) continue;
    EXPECT_THAT(items, testing::HasSubstr("damaged")) << "at byte " << at;
    ++errors;
  }
  EXPECT_GT(errors, 20);
}

TEST_F(SqliteFile, TheDigestIsCheckedOnLoad) {
  const auto database = Must(storage::OpenSqlite(folder_.path()));
  storage::TopicRecord record = Must(database->List()).topics[0];
  std::vector<wire::Body> frames = Must(database->Read(kShop));
  // Both have good checksums, so that only replaying them can tell.
  Ok(database->Commit(
      std::vector<Write>{{Write::Kind::kReplace, record, {frames[0], frames.back()}}}));
  EXPECT_THAT(StoredItems(*database), testing::HasSubstr("no frame follows commit"));
  ++record.digest;
  Ok(database->Commit(std::vector<Write>{{Write::Kind::kReplace, record, frames}}));
  EXPECT_THAT(StoredItems(*database), testing::HasSubstr("do not match its digest"));
}

TEST_F(SqliteFile, AFolderThatIsAFileIsAClearError) {
  EXPECT_THAT(Message(storage::OpenSqlite(path_).status()),
              testing::HasSubstr("cannot use the data folder"));
}

}  // namespace
}  // namespace mirrorbus::test
