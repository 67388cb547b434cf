// What a SQLite database leaves in its folder: who may read it, what a removal takes out of it, and
// how it gets on when the disk is full.
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "brokers/storage/batch.h"
#include "brokers/storage/sqlite/endpoint_folder.h"
#include "brokers/storage/steps.h"
#include "tests/storage/shop.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::test {
namespace {

class SqliteFolder : public testing::Test {
 protected:
  using Kind = storage::Write::Kind;

  void Reopen() {
    database_.reset();
    database_ = Must(storage::OpenSqlite(folder_.path()));
  }
  static std::string Secret(const std::string& topic, size_t bytes) {
    std::string text;
    while (text.size() < bytes) absl::StrAppend(&text, "<", topic, ">");
    return text;
  }
  absl::Status Store(const std::string& topic, size_t bytes) {
    return database_->Commit(std::vector{WriteOf(Kind::kAppend, topic, 1, {Secret(topic, bytes)})});
  }
  absl::Status Erase(const std::string& topic) {
    return database_->Commit(std::vector{WriteOf(Kind::kErase, topic, 0, {})});
  }
  // Returns the number of steps.
  int Purge() {
    int steps = 1;
    while (!Must(database_->Purge())) ++steps;
    return steps;
  }
  bool InAnyFile(const std::string& text) const {
    for (const auto& file : std::filesystem::directory_iterator(folder_.path())) {
      if (ReadFile(file.path()).find(text) != std::string::npos) return true;
    }
    return false;
  }

  const ScratchFolder folder_;
  const std::string path_ = folder_.Path("mirrorbus.db");
  std::unique_ptr<storage::Database> database_;
};

TEST_F(SqliteFolder, OnlyItsOwnerCanReadAnyFileOldOrNew) {
  const auto expect_private = [this] {
    Ok(Store("a", 10));
    for (const auto& file : std::filesystem::directory_iterator(folder_.path()))
      EXPECT_EQ(static_cast<int>(file.status().permissions()), 0600) << file.path();
  };
  const mode_t mask = umask(022);
  chmod(folder_.path().c_str(), 0755);
  Reopen();
  expect_private();

  // As an older broker that was killed left them.
  std::map<std::string, std::string> left;
  for (const char* name : {"mirrorbus.db", "mirrorbus.db-wal", "mirrorbus.db-shm"})
    left[name] = ReadFile(folder_.Path(name));
  database_.reset();
  for (const auto& [name, contents] : left) chmod(folder_.Write(name, contents).c_str(), 0644);
  Reopen();
  expect_private();
  umask(mask);
}

// Small frames of many topics share pages, which SQLite keeps rebalancing.
TEST_F(SqliteFolder, NoByteOfARemovedTopicStaysInAnyFile) {
  constexpr size_t kTopics = 20;
  Reopen();
  std::mt19937 random(1);
  std::map<std::string, std::vector<std::string>> stored;
  for (int batch = 0; batch < 6; ++batch) {
    std::vector<storage::Write> writes;
    for (int i = 0; i < 1000; ++i) {
      const std::string topic = absl::StrCat("t", random() % kTopics);
      const size_t bytes = random() % 5 == 0 ? random() % 10'000 : 100 + random() % 400;
      const Kind kind = random() % 200 == 0 ? Kind::kReplace : Kind::kAppend;
      if (kind == Kind::kReplace) stored[topic].clear();
      writes.push_back(WriteOf(kind, topic, 1, {stored[topic].emplace_back(Secret(topic, bytes))}));
    }
    Ok(database_->Commit(writes));
  }
  while (stored.size() > 2) {
    const std::string topic = stored.extract(stored.begin()).key();
    Ok(Erase(topic));
    Purge();
    EXPECT_FALSE(InAnyFile(Secret(topic, 1))) << topic;
  }
  Reopen();
  for (const auto& [topic, frames] : stored) {
    EXPECT_TRUE(FramesOf(*database_, topic) == frames);
    EXPECT_TRUE(InAnyFile(Secret(topic, 1)));
  }
}

TEST_F(SqliteFolder, ALargeTopicIsPurgedInStepsThatARestartResumesAndTheFileShrinks) {
  Reopen();
  for (int i = 0; i < 6; ++i) Ok(Store("large", 1 << 20));
  Ok(Store("kept", 10));
  Ok(Erase("large"));
  EXPECT_FALSE(Must(database_->Purge()));
  Reopen();
  EXPECT_TRUE(Must(database_->List()).unpurged);
  EXPECT_GT(Purge(), 2);
  EXPECT_FALSE(InAnyFile("<large>"));
  EXPECT_LT(std::filesystem::file_size(path_), 100'000U);
  EXPECT_EQ(FramesOf(*database_, "kept").size(), 1U);
}

TEST_F(SqliteFolder, NoStepOfAPurgeCutsMuchOffTheFile) {
  Reopen();
  for (int i = 0; i < 12; ++i) Ok(Store("large", 1 << 20));
  Ok(Erase("large"));
  uintmax_t size = std::filesystem::file_size(path_);
  ASSERT_GT(size, 8U << 20);
  for (bool done = false; !done;) {
    done = Must(database_->Purge());
    const uintmax_t before = std::exchange(size, std::filesystem::file_size(path_));
    ASSERT_LE(before, size + (2 << 20));
  }
  EXPECT_LT(size, 100'000U);
}

TEST_F(SqliteFolder, ANewTopicTakesNothingOfOneThatAwaitsItsPurgeAndLosesNothingToIt) {
  Reopen();
  for (int i = 0; i < 3; ++i) Ok(Store("old", 10));
  Ok(Erase("old"));
  Ok(Store("new", 1));
  Purge();
  EXPECT_THAT(FramesOf(*database_, "new"), testing::ElementsAre("<new>"));
  EXPECT_FALSE(InAnyFile("<old>"));
}

TEST_F(SqliteFolder, WhatAnOlderBrokerLeftInTheFileGoesAtTheFirstPurge) {
  std::filesystem::copy_file(MIRRORBUS_STORED_FIXTURES "/format-1.db", path_);
  sqlite3* older = nullptr;
  sqlite3_open(path_.c_str(), &older);
  const std::string script =
      absl::StrCat("PRAGMA secure_delete=FAST; INSERT INTO frames VALUES(1, 0, '",
                   Secret("left", 50'000), "'); DELETE FROM frames WHERE id = 1");
  EXPECT_EQ(sqlite3_exec(older, script.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
  sqlite3_close(older);
  ASSERT_TRUE(InAnyFile("<left>"));
  Reopen();
  Purge();
  EXPECT_FALSE(InAnyFile("<left>"));
  Reopen();
  EXPECT_EQ(StoredItems(*database_), "apple=3 pear=-2");
}

TEST_F(SqliteFolder, AReaderPutsOffThePurgeButNotTheRemoval) {
  Reopen();
  Ok(Store("a", 10));
  sqlite3* reader = nullptr;
  sqlite3_open(path_.c_str(), &reader);
  sqlite3_exec(reader, "BEGIN; SELECT * FROM topics", nullptr, nullptr, nullptr);
  storage::Batch batch;
  batch.jobs.push_back({storage::Job::Kind::kErase, {"a"}});
  batch.Run(*database_);
  Ok(batch.jobs.at(0).status);
  EXPECT_THAT(Message(batch.purged.status()), testing::HasSubstr("is reading"));
  sqlite3_close(reader);
  Purge();
  EXPECT_FALSE(InAnyFile("<a>"));
}

// No file may grow beyond this while it lives.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &former_);
    const rlimit limit{bytes, former_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &former_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit former_{};
};

TEST_F(SqliteFolder, ARemovalMakesRoomOnAFullDisk) {
  Reopen();
  int count = 0;
  {
    const FileSizeLimit limit(1 << 20);
    for (const size_t bytes : {300'000, 20'000, 1000}) {
      while (Store(absl::StrCat("t", count), bytes).ok()) ++count;
    }
    EXPECT_TRUE(
        Fails(Store("more", 200'000), absl::StatusCode::kResourceExhausted, "disk is full"));
    EXPECT_FALSE(database_->Probe().ok());
    Ok(Erase("t0"));
    Purge();
    EXPECT_FALSE(InAnyFile("<t0>"));
    Ok(Store("more", 200'000));
  }
  Ok(database_->Probe());
  Reopen();
  EXPECT_EQ(std::ssize(Must(database_->List()).topics), count);
}

TEST_F(SqliteFolder, OneThatIsOpenedAtItsFirstWriteNeverWritesOverAnothersTopics) {
  const auto late = Must(storage::OpenSqliteAtFirstWrite(folder_.path()));
  const std::vector writes = {WriteOf(Kind::kReplace, "a", 1, {"late"})};
  Reopen();
  Ok(Store("a", 1));
  EXPECT_TRUE(Fails(late->Commit(writes), absl::StatusCode::kAlreadyExists, "another broker"));
  database_.reset();
  EXPECT_TRUE(Fails(late->Commit(writes), absl::StatusCode::kFailedPrecondition, "restart it"));
  Reopen();
  EXPECT_THAT(FramesOf(*database_, "a"), testing::ElementsAre("<a>"));
}

TEST_F(SqliteFolder, OneThatIsOpenedAtItsFirstWriteStillTakesLargeTopicsInSteps) {
  database_ = Must(storage::OpenSqliteAtFirstWrite(folder_.path()));
  const std::vector frames(3, Secret("a", storage::kStepBytes));
  size_t pauses = 0;
  Ok(database_->CommitInSteps(WriteOf(Kind::kReplace, "a", 1, frames), [&] { ++pauses; }));
  EXPECT_GE(pauses, 2U);
  pauses = 0;
  EXPECT_EQ(Must(database_->ReadInSteps("a", [&] { ++pauses; })).size(), 3U);
  EXPECT_GE(pauses, 2U);
}

TEST(EndpointFolder, NamesStayAsTheyAre) {
  EXPECT_EQ(storage::FolderOfEndpoint("/s", "tcp://127.0.0.1:7400"), "/s/tcp-127.0.0.1-7400");
  EXPECT_EQ(storage::FolderOfEndpoint("/s", "tcp://[::1]:7400"), "/s/tcp----1--7400");
  EXPECT_EQ(storage::FolderOfEndpoint("/s", "ipc:///no/such/bus"), "/s/ipc-bus-a6d67107c12cd677");
}

}  // namespace
}  // namespace mirrorbus::test
