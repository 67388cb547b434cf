// The stored format. A change here needs a new kFormat, and docs/reference/file-formats.md.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "brokers/storage/columns.h"
#include "brokers/storage/database.h"
#include "brokers/storage/sqlite/disk_room.h"
#include "brokers/storage/sqlite/folder_lock.h"
#include "brokers/storage/sqlite/purger.h"
#include "brokers/storage/sqlite/sql.h"
#include "brokers/storage/steps.h"
#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

constexpr uint64_t kApplicationId = 0x6d627573;  // "mbus"
constexpr uint64_t kFormat = 2;
constexpr mode_t kOwnerOnly = S_IRUSR | S_IWUSR;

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
  // SQLite gives the files that it makes beside a database the mode of that.
  const int fd = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kOwnerOnly);
  if (fd < 0) return absl::ErrnoToStatus(errno, absl::StrCat("cannot make ", path));
  close(fd);
  MB_ASSIGN_OR_RETURN(std::unique_ptr<Sql> sql, Sql::Open(draft, /*create=*/true));
  MB_RETURN_IF_ERROR(sql->Script(absl::StrCat(
      "PRAGMA auto_vacuum=INCREMENTAL;",
      "PRAGMA journal_mode=MEMORY; PRAGMA synchronous=FULL; BEGIN;", "PRAGMA application_id=",
      kApplicationId, "; PRAGMA user_version=", kFormat, ";", kTables, "COMMIT;")));
  sql.reset();
  std::filesystem::rename(draft, path, error);
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot make ", path));
  return SyncFolder(folder);
}

// Files that were copied or restored may be readable by others. If their mode cannot be changed,
// as when another account owns them, it is enough that the world cannot read them.
absl::Status KeepOthersOut(const std::string& folder, const std::string& path) {
  for (const char* suffix : {"", "-wal", "-shm"}) {
    const std::string file = absl::StrCat(path, suffix);
    struct stat of_file = {};
    if (stat(file.c_str(), &of_file) != 0 || (of_file.st_mode & (S_IRWXG | S_IRWXO)) == 0) continue;
    if (chmod(file.c_str(), of_file.st_mode & kOwnerOnly) == 0) continue;
    const int error = errno;
    struct stat of_folder = {};
    if ((of_file.st_mode & S_IROTH) != 0 && stat(folder.c_str(), &of_folder) == 0 &&
        (of_folder.st_mode & S_IXOTH) != 0) {
      return absl::ErrnoToStatus(error, absl::StrCat("every account can read ", file,
                                                     ", and the broker cannot change its mode"));
    }
  }
  return absl::OkStatus();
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

// A file of format 1 keeps its frames, but release 0.1 could not read those that are added now.
absl::Status RaiseFormat(Sql& sql, DiskRoom& room) {
  MB_ASSIGN_OR_RETURN(const uint64_t format, sql.Number("PRAGMA user_version"));
  if (format == kFormat) return absl::OkStatus();
  room.ReleaseReserve();  // The disk may be full.
  absl::Status status = sql.Script(absl::StrCat("PRAGMA user_version=", kFormat));
  room.TakeReserve().IgnoreError();
  return status;
}

class SqliteDatabase final : public Database {
 public:
  SqliteDatabase(std::unique_ptr<FolderLock> lock, std::unique_ptr<DiskRoom> room,
                 std::unique_ptr<Sql> sql, uint64_t page_bytes, uint64_t commits)
      : lock_(std::move(lock)),
        room_(std::move(room)),
        sql_(std::move(sql)),
        purger_(*sql_, *room_),
        page_bytes_(page_bytes),
        commits_(commits) {
    lock_->WriteCount(commits_);
  }

  absl::StatusOr<Catalog> List() override {
    Catalog catalog{.unpurged = true};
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
    MB_RETURN_IF_ERROR(ReadFrames(place, {0, place.frames}, frames));
    return frames;
  }

  absl::StatusOr<std::vector<wire::Body>> ReadInSteps(const std::string& topic,
                                                      const Pause& pause) override {
    MB_ASSIGN_OR_RETURN(const Place place, Find(topic));
    std::vector<size_t> sizes;
    MB_RETURN_IF_ERROR(
        sql_->Run("SELECT length(bytes) FROM frames WHERE id >= ? AND id < ? ORDER BY id",
                  {place.FrameId(0), place.FrameId(place.frames)},
                  [&sizes](Sql::Row row) { sizes.push_back(row.Number(0)); }));
    if (sizes.size() != place.frames) return MissingFrame();
    std::vector<wire::Body> frames;
    for (const Step step : StepsOf(sizes)) {
      if (step.first != 0) pause();
      MB_RETURN_IF_ERROR(ReadFrames(place, step, frames));
    }
    return frames;
  }

  // The frames first go where no reader looks: past the topic's count of them, or under an id that
  // no topic has. One last transaction changes that count and id.
  absl::Status CommitInSteps(const Write& write, const Pause& pause) override {
    if (write.kind == Write::Kind::kErase) return Commit({&write, 1});
    MB_ASSIGN_OR_RETURN(const Place old, Find(write.record.name));
    Place place = old;
    if (write.kind == Write::Kind::kReplace || old.id == 0) {
      MB_ASSIGN_OR_RETURN(const uint64_t id, UnusedId());
      place = {id, 0};
    }
    purger_.StartSparing(place.id);
    absl::Status status = WriteInSteps(write, old, place, pause);
    purger_.StopSparing(place.id);
    // What is left over takes room but does no harm, so failing to delete it fails nothing.
    if (place.id != old.id) {
      purger_.OnErased(status.ok() ? old.id : place.id);
      while (!purger_.DeleteStep().value_or(true)) pause();
    } else if (!status.ok()) {
      DropUncounted(old.id).IgnoreError();
    }
    return status;
  }

  absl::Status Commit(std::span<const Write> writes) override {
    return Counted(/*may_use_reserve=*/OnlyErases(writes), [&] {
      for (const Write& write : writes) MB_RETURN_IF_ERROR(Apply(write));
      return absl::OkStatus();
    });
  }

  absl::Status ChangePrefixes(std::span<const Prefix> /*from*/,
                              std::span<const Prefix> to) override {
    // Prefixes are few, and `rm` releases one this way.
    return Counted(/*may_use_reserve=*/true, [&] {
      MB_RETURN_IF_ERROR(sql_->Run("DELETE FROM prefixes"));
      for (const Prefix& prefix : to) {
        MB_RETURN_IF_ERROR(sql_->Run("INSERT INTO prefixes VALUES(?, ?, ?)",
                                     {prefix.text, prefix.user, ChecksumOf(prefix)}));
      }
      return absl::OkStatus();
    });
  }

  absl::Status Probe() override {
    MB_RETURN_IF_ERROR(Counted(/*may_use_reserve=*/false, absl::OkStatus));
    return room_->CheckSpare();
  }

  absl::StatusOr<bool> Purge() override { return purger_.Step(); }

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

  // One transaction. If the disk is full, it frees the room that the log takes and tries again.
  absl::Status Counted(bool may_use_reserve, const std::function<absl::Status()>& body) {
    const auto attempt = [&] {
      if (!may_use_reserve) MB_RETURN_IF_ERROR(room_->TakeReserve());
      return sql_->Transaction([&]() -> absl::Status {
        MB_RETURN_IF_ERROR(body());
        MB_RETURN_IF_ERROR(sql_->Run("UPDATE progress SET commits = ?", {commits_ + 1}));
        MB_ASSIGN_OR_RETURN(const uint64_t pages, sql_->Number("PRAGMA page_count"));
        return room_->Allocate(pages * page_bytes_);
      });
    };
    absl::Status status = attempt();
    if (absl::IsResourceExhausted(status)) {
      if (may_use_reserve) room_->ReleaseReserve();
      sql_->EmptyLog().IgnoreError();
      status = attempt();
      // What a failed write put in the log is of no use.
      if (!status.ok()) sql_->EmptyLog().IgnoreError();
      room_->TakeReserve().IgnoreError();
    }
    MB_RETURN_IF_ERROR(status);
    lock_->WriteCount(++commits_);
    return absl::OkStatus();
  }

  absl::Status MissingFrame() const {
    return sql_->Damaged("a frame is missing, or has a wrong checksum");
  }

  absl::Status ReadFrames(const Place& place, Step step, std::vector<wire::Body>& frames) {
    MB_RETURN_IF_ERROR(
        sql_->Run("SELECT checksum, bytes FROM frames WHERE id >= ? AND id < ? ORDER BY id",
                  {place.FrameId(step.first), place.FrameId(step.end)}, [&frames](Sql::Row row) {
                    const std::span<const uint8_t> bytes = BytesOf(row.Blob(1));
                    if (state::Hash(bytes) == row.Number(0))
                      frames.push_back(wire::Body::Copy(bytes));
                  }));
    return frames.size() == step.end ? absl::OkStatus() : MissingFrame();
  }

  // A new id is also above those of frames that have yet to be purged, or to be given to a topic.
  absl::StatusOr<uint64_t> UnusedId() {
    return sql_->Number(
        "SELECT 1 + max(ifnull((SELECT max(id) FROM topics), 0), "
        "ifnull((SELECT max(id) FROM frames), 0) >> 32)");
  }

  // The frames follow the topic's first `place.frames`. A write that was cut short may have left
  // some there.
  absl::Status PutFrames(Place place, const std::vector<wire::Body>& frames, Step step) {
    for (size_t i = step.first; i < step.end; ++i) {
      const wire::Body& frame = frames[i];
      const std::string_view bytes(reinterpret_cast<const char*>(frame.bytes.data()), frame.size());
      MB_RETURN_IF_ERROR(
          sql_->Run("INSERT OR REPLACE INTO frames VALUES(?, ?, ?)",
                    {place.FrameId(place.frames + i), state::Hash(frame.bytes), bytes}));
    }
    return absl::OkStatus();
  }

  absl::Status DropUncounted(uint64_t id) {
    return sql_->Run(
        "DELETE FROM frames WHERE id BETWEEN ? + (SELECT frames FROM topics WHERE id = ?) AND ?",
        {Place{id}.FrameId(0), id, Place{id}.FrameId(UINT32_MAX)});
  }

  absl::Status AddTopic(uint64_t id, const std::string& name) {
    return sql_->Run("INSERT INTO topics(id, name) VALUES(?, ?)", {id, name});
  }

  absl::Status PutRecord(const TopicRecord& record, uint64_t id, uint64_t frames) {
    return sql_->Run(
        "UPDATE topics SET epoch = ?, commit_number = ?, digest = ?, entities = ?, types = ?, "
        "flags = ?, checksum = ?, frames = ? WHERE id = ?",
        {record.epoch, record.commit, record.digest, record.entities, TypesOf(record),
         FlagsOf(record), ChecksumOf(record), frames, id});
  }

  absl::Status WriteInSteps(const Write& write, Place old, Place place, const Pause& pause) {
    for (const Step step : StepsOf(write.frames, &wire::Body::size)) {
      MB_RETURN_IF_ERROR(
          Counted(/*may_use_reserve=*/false, [&] { return PutFrames(place, write.frames, step); }));
      pause();
    }
    return Counted(/*may_use_reserve=*/false, [&]() -> absl::Status {
      if (place.id != old.id) {
        MB_RETURN_IF_ERROR(sql_->Run("DELETE FROM topics WHERE id = ?", {old.id}));
        MB_RETURN_IF_ERROR(AddTopic(place.id, write.record.name));
      }
      return PutRecord(write.record, place.id, place.frames + write.frames.size());
    });
  }

  absl::Status Apply(const Write& write) {
    const TopicRecord& record = write.record;
    MB_ASSIGN_OR_RETURN(Place place, Find(record.name));
    if (write.kind == Write::Kind::kErase) {
      purger_.OnErased(place.id);
      return sql_->Run("DELETE FROM topics WHERE id = ?", {place.id});
    }
    if (write.kind == Write::Kind::kReplace) {
      MB_RETURN_IF_ERROR(sql_->Run("DELETE FROM frames WHERE id BETWEEN ? AND ?",
                                   {place.FrameId(0), place.FrameId(UINT32_MAX)}));
      place.frames = 0;
    }
    if (place.id == 0) {
      MB_ASSIGN_OR_RETURN(place.id, UnusedId());
      MB_RETURN_IF_ERROR(AddTopic(place.id, record.name));
    }
    MB_RETURN_IF_ERROR(PutFrames(place, write.frames, {0, write.frames.size()}));
    return PutRecord(record, place.id, place.frames + write.frames.size());
  }

  const std::unique_ptr<FolderLock> lock_;
  const std::unique_ptr<DiskRoom> room_;  // It outlives the connection.
  const std::unique_ptr<Sql> sql_;
  Purger purger_;
  const uint64_t page_bytes_;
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
  MB_RETURN_IF_ERROR(KeepOthersOut(folder, path));
  auto room = std::make_unique<DiskRoom>(path);
  MB_ASSIGN_OR_RETURN(std::unique_ptr<Sql> sql, Sql::Open(path, /*create=*/false));
  sql->KeepLogOnClose(true);
  // The first read makes the log's index, which a full disk has no room for.
  if (absl::IsResourceExhausted(sql->Number("PRAGMA schema_version").status())) {
    room->ReleaseReserve();
    MB_RETURN_IF_ERROR(sql->Number("PRAGMA schema_version").status());
    room->TakeReserve().IgnoreError();
  }
  MB_RETURN_IF_ERROR(CheckFile(*sql, path));
  MB_ASSIGN_OR_RETURN(const uint64_t commits, sql->Number("SELECT commits FROM progress"));
  if (commits < lock->ReadCount()) {
    return sql->Damaged(absl::StrCat("it has lost its last ", lock->ReadCount() - commits,
                                     " writes. To go on without them, or from a backup, delete ",
                                     lock_path));
  }
  sql->KeepLogOnClose(false);
  MB_RETURN_IF_ERROR(
      sql->Script("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;"
                  "PRAGMA journal_size_limit=16777216"));
  MB_RETURN_IF_ERROR(RaiseFormat(*sql, *room));
  MB_ASSIGN_OR_RETURN(const uint64_t page_bytes, sql->Number("PRAGMA page_size"));
  return std::make_unique<SqliteDatabase>(std::move(lock), std::move(room), std::move(sql),
                                          page_bytes, commits);
}

}  // namespace mirrorbus::storage
