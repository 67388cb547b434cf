// The stored format. A change here needs a new kFormat, and docs/storage.md.
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "brokers/storage/columns.h"
#include "brokers/storage/database.h"
#include "brokers/storage/folder_lock.h"
#include "brokers/storage/sql.h"
#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

constexpr uint64_t kApplicationId = 0x6d627573;  // "mbus"
constexpr uint64_t kFormat = 1;

constexpr char kTables[] = R"(
CREATE TABLE topics(id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, epoch INTEGER,
  commit_number INTEGER, digest INTEGER, entities INTEGER, types BLOB, flags INTEGER,
  checksum INTEGER, frames INTEGER);
CREATE TABLE frames(id INTEGER PRIMARY KEY, checksum INTEGER, bytes BLOB);
CREATE TABLE prefixes(prefix BLOB, user BLOB, checksum INTEGER);
CREATE TABLE progress(commits INTEGER);
INSERT INTO progress VALUES(0);
)";

// A file under the real name is always whole, so an empty one is damage and not a fresh start.
absl::Status CreateFile(const std::string& folder, const std::string& path) {
  const std::string draft = absl::StrCat(path, "-new");
  std::error_code error;
  std::filesystem::remove(draft, error);
  MB_ASSIGN_OR_RETURN(std::unique_ptr<Sql> sql, Sql::Open(draft, /*create=*/true));
  MB_RETURN_IF_ERROR(sql->Script(absl::StrCat(
      "PRAGMA journal_mode=MEMORY; PRAGMA synchronous=FULL; BEGIN;", "PRAGMA application_id=",
      kApplicationId, "; PRAGMA user_version=", kFormat, ";", kTables, "COMMIT;")));
  sql.reset();
  std::filesystem::rename(draft, path, error);
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot make ", path));
  return SyncFolder(folder);
}

absl::Status CheckFile(Sql& sql, const std::string& path) {
  MB_ASSIGN_OR_RETURN(const uint64_t application, sql.Number("PRAGMA application_id"));
  MB_ASSIGN_OR_RETURN(const uint64_t format, sql.Number("PRAGMA user_version"));
  if (application != kApplicationId || format == 0)
    return sql.Damaged("it is not a mirrorbus database");
  if (format > kFormat) {
    return absl::FailedPreconditionError(absl::StrCat(path, " has format version ", format,
                                                      ", and this broker reads only up to ",
                                                      kFormat, ": it needs a newer mirrorbus"));
  }
  std::string verdict;
  MB_RETURN_IF_ERROR(
      sql.Run("PRAGMA integrity_check(1)", {}, [&](Sql::Row row) { verdict = row.Blob(0); }));
  if (verdict == "ok") return absl::OkStatus();
  return sql.Damaged(std::string_view(verdict).substr(verdict.rfind('\n') + 1));
}

class SqliteDatabase final : public Database {
 public:
  SqliteDatabase(std::unique_ptr<FolderLock> lock, std::unique_ptr<Sql> sql, uint64_t commits)
      : lock_(std::move(lock)), sql_(std::move(sql)), commits_(commits) {
    lock_->WriteCount(commits_);
  }

  absl::StatusOr<Catalog> List() override {
    Catalog catalog;
    bool sound = true;
    MB_RETURN_IF_ERROR(sql_->Run(
        "SELECT name, epoch, commit_number, digest, entities, types, flags, checksum FROM topics "
        "ORDER BY name",
        {}, [&](Sql::Row row) {
          catalog.topics.push_back(WithColumns({std::string(row.Blob(0)), row.Number(1),
                                                row.Number(2), row.Number(3), row.Number(4)},
                                               row.Blob(5), row.Number(6)));
          sound &= ChecksumOf(catalog.topics.back()) == row.Number(7);
        }));
    MB_RETURN_IF_ERROR(
        sql_->Run("SELECT prefix, user, checksum FROM prefixes", {}, [&](Sql::Row row) {
          catalog.prefixes.push_back({std::string(row.Blob(0)), std::string(row.Blob(1))});
          sound &= ChecksumOf(catalog.prefixes.back()) == row.Number(2);
        }));
    if (!sound) return sql_->Damaged("its list of topics has a wrong checksum");
    return catalog;
  }

  absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) override {
    MB_ASSIGN_OR_RETURN(const Place place, Find(topic));
    std::vector<wire::Body> frames;
    MB_RETURN_IF_ERROR(
        sql_->Run("SELECT checksum, bytes FROM frames WHERE id >= ? AND id < ? ORDER BY id",
                  {place.FrameId(0), place.FrameId(place.frames)}, [&frames](Sql::Row row) {
                    const std::span<const uint8_t> bytes = BytesOf(row.Blob(1));
                    if (state::Hash(bytes) == row.Number(0))
                      frames.push_back(wire::Body::Copy(bytes));
                  }));
    if (frames.size() != place.frames)
      return sql_->Damaged("a frame is missing, or has a wrong checksum");
    return frames;
  }

  absl::Status Commit(std::span<const Write> writes) override {
    return Counted([&] {
      for (const Write& write : writes) MB_RETURN_IF_ERROR(Apply(write));
      return absl::OkStatus();
    });
  }

  absl::Status SetPrefixes(std::span<const Prefix> prefixes) override {
    return Counted([&] {
      MB_RETURN_IF_ERROR(sql_->Run("DELETE FROM prefixes"));
      for (const Prefix& prefix : prefixes) {
        MB_RETURN_IF_ERROR(sql_->Run("INSERT INTO prefixes VALUES(?, ?, ?)",
                                     {prefix.text, prefix.user, ChecksumOf(prefix)}));
      }
      return absl::OkStatus();
    });
  }

 private:
  // With a topic's frames side by side in the table's own order, they need no index.
  struct Place {
    uint64_t id = 0;  // 0 if it is not stored.
    uint64_t frames = 0;
    uint64_t FrameId(uint64_t number) const { return (id << 32) + number; }
  };

  absl::StatusOr<Place> Find(const std::string& topic) {
    Place place;
    MB_RETURN_IF_ERROR(
        sql_->Run("SELECT id, frames FROM topics WHERE name = ?", {topic}, [&place](Sql::Row row) {
          place = {row.Number(0), row.Number(1)};
        }));
    return place;
  }

  absl::Status Counted(const std::function<absl::Status()>& body) {
    MB_RETURN_IF_ERROR(sql_->Transaction([&] {
      MB_RETURN_IF_ERROR(body());
      return sql_->Run("UPDATE progress SET commits = ?", {commits_ + 1});
    }));
    lock_->WriteCount(++commits_);
    return absl::OkStatus();
  }

  absl::Status Apply(const Write& write) {
    const Record& record = write.record;
    MB_ASSIGN_OR_RETURN(Place place, Find(record.name));
    if (write.kind != Write::Kind::kAppend) {
      MB_RETURN_IF_ERROR(sql_->Run("DELETE FROM frames WHERE id BETWEEN ? AND ?",
                                   {place.FrameId(0), place.FrameId(UINT32_MAX)}));
      place.frames = 0;
    }
    if (write.kind == Write::Kind::kErase)
      return sql_->Run("DELETE FROM topics WHERE id = ?", {place.id});
    if (place.id == 0) {
      MB_RETURN_IF_ERROR(sql_->Run("INSERT INTO topics(name) VALUES(?)", {record.name}));
      MB_ASSIGN_OR_RETURN(place, Find(record.name));
    }
    for (const wire::Body& frame : write.frames) {
      const std::string_view bytes(reinterpret_cast<const char*>(frame.bytes.data()), frame.size());
      MB_RETURN_IF_ERROR(
          sql_->Run("INSERT INTO frames VALUES(?, ?, ?)",
                    {place.FrameId(place.frames++), state::Hash(frame.bytes), bytes}));
    }
    return sql_->Run(
        "UPDATE topics SET epoch = ?, commit_number = ?, digest = ?, entities = ?, types = ?, "
        "flags = ?, checksum = ?, frames = ? WHERE id = ?",
        {record.epoch, record.commit, record.digest, record.entities, TypesOf(record),
         FlagsOf(record), ChecksumOf(record), place.frames, place.id});
  }

  const std::unique_ptr<FolderLock> lock_;
  const std::unique_ptr<Sql> sql_;
  uint64_t commits_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(const std::string& folder) {
  const std::string path = absl::StrCat(folder, "/mirrorbus.db");
  const std::string lock_path = absl::StrCat(path, "-lock");
  MB_ASSIGN_OR_RETURN(std::unique_ptr<FolderLock> lock, FolderLock::Take(folder, lock_path));
  std::error_code error;
  if (!std::filesystem::exists(path, error)) {
    if (lock->ReadCount() != 0 || std::filesystem::exists(absl::StrCat(path, "-wal"), error)) {
      return absl::DataLossError(absl::StrCat(
          path, " is missing, though topics were stored in it. To start afresh, empty the folder"));
    }
    MB_RETURN_IF_ERROR(CreateFile(folder, path));
  }
  // SQLite would delete the log of an empty file, and the log may be all that is left.
  if (std::filesystem::file_size(path, error) == 0)
    return absl::DataLossError(absl::StrCat(path, " is damaged: it is empty"));
  MB_ASSIGN_OR_RETURN(std::unique_ptr<Sql> sql, Sql::Open(path, /*create=*/false));
  sql->KeepLogOnClose(true);
  MB_RETURN_IF_ERROR(CheckFile(*sql, path));
  MB_ASSIGN_OR_RETURN(const uint64_t commits, sql->Number("SELECT commits FROM progress"));
  if (commits < lock->ReadCount()) {
    return sql->Damaged(absl::StrCat("it has lost its last ", lock->ReadCount() - commits,
                                     " writes. To go on without them, or from a backup, delete ",
                                     lock_path));
  }
  sql->KeepLogOnClose(false);
  MB_RETURN_IF_ERROR(
      sql->Script("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST;"
                  "PRAGMA journal_size_limit=16777216"));
  return std::make_unique<SqliteDatabase>(std::move(lock), std::move(sql), commits);
}

}  // namespace mirrorbus::storage
