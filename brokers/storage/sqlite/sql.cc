#include "brokers/storage/sqlite/sql.h"

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "brokers/storage/sqlite/wiping_vfs.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

// An operator's backup may hold a lock for a moment.
constexpr int kBusyTimeoutMs = 1000;

}  // namespace

std::string_view Sql::Row::Blob(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement, column))};
}

absl::StatusOr<std::unique_ptr<Sql>> Sql::Open(const std::string& path, bool create) {
  auto sql = std::make_unique<Sql>(path);
  // Some builds take a name that starts with "file:" for a URI.
  const std::string name = path.starts_with('/') ? path : absl::StrCat("./", path);
  MB_RETURN_IF_ERROR(sql->Check(sqlite3_open_v2(
      name.c_str(), &sql->handle_,
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0),
      WipingVfs())));
  sqlite3_busy_timeout(sql->handle_, kBusyTimeoutMs);
  return sql;
}

Sql::~Sql() {
  for (const auto& [text, statement] : prepared_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

absl::Status Sql::Damaged(std::string_view how) const {
  return absl::DataLossError(absl::StrCat(path_, " is damaged: ", Absl(how)));
}

absl::Status Sql::Check(int result) const {
  if (result == SQLITE_OK || result == SQLITE_DONE) return absl::OkStatus();
  // SQLite forgets the cause of a commit that it had to roll back.
  const int cause = sqlite3_system_errno(handle_) != 0 ? sqlite3_system_errno(handle_) : errno;
  const char* message = sqlite3_errmsg(handle_);
  // Our statements are sound, so a plain error means that the tables are not.
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR)
    return Damaged(message);
  std::string text = absl::StrCat(path_, ": ", message);
  const bool of_system = result == SQLITE_IOERR || result == SQLITE_CANTOPEN;
  if (of_system && cause != 0)
    absl::StrAppend(&text, " (", std::generic_category().message(cause), ")");
  if (of_system && (cause == ENOSPC || cause == EDQUOT || cause == EFBIG))
    return absl::ResourceExhaustedError(absl::StrCat(text, ": the disk is full"));
  return result == SQLITE_FULL ? absl::ResourceExhaustedError(text) : absl::UnavailableError(text);
}

absl::Status Sql::Run(const char* statement, std::initializer_list<Value> values,
                      const std::function<void(Row)>& on_row) {
  sqlite3_stmt*& prepared = prepared_[statement];
  if (prepared == nullptr)
    MB_RETURN_IF_ERROR(Check(sqlite3_prepare_v2(handle_, statement, -1, &prepared, nullptr)));
  int place = 0;
  for (const Value& value : values) {
    const auto* blob = std::get_if<std::string_view>(&value);
    MB_RETURN_IF_ERROR(Check(
        blob != nullptr ? sqlite3_bind_blob64(prepared, ++place, blob->empty() ? "" : blob->data(),
                                              blob->size(), SQLITE_STATIC)
                        : sqlite3_bind_int64(prepared, ++place, std::get<uint64_t>(value))));
  }
  errno = 0;
  int result = sqlite3_step(prepared);
  for (; result == SQLITE_ROW; result = sqlite3_step(prepared)) {
    if (on_row) on_row({prepared});
  }
  absl::Status status = Check(result);
  sqlite3_reset(prepared);
  sqlite3_clear_bindings(prepared);
  return status;
}

absl::StatusOr<uint64_t> Sql::Number(const char* query) {
  uint64_t number = 0;
  MB_RETURN_IF_ERROR(Run(query, {}, [&number](Row row) { number = row.Number(0); }));
  return number;
}

absl::Status Sql::Script(const std::string& statements) {
  errno = 0;
  return Check(sqlite3_exec(handle_, statements.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Sql::EmptyLog() {
  sqlite3_busy_timeout(handle_, 0);
  errno = 0;
  const int result =
      sqlite3_wal_checkpoint_v2(handle_, nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  absl::Status status =
      result == SQLITE_BUSY
          ? absl::UnavailableError(absl::StrCat("another program is reading ", path_))
          : Check(result);
  sqlite3_busy_timeout(handle_, kBusyTimeoutMs);
  return status;
}

absl::Status Sql::CopyLog() {
  errno = 0;
  return Check(
      sqlite3_wal_checkpoint_v2(handle_, nullptr, SQLITE_CHECKPOINT_PASSIVE, nullptr, nullptr));
}

absl::Status Sql::Transaction(const std::function<absl::Status()>& body) {
  MB_RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT");
  if (sqlite3_get_autocommit(handle_) == 0) Run("ROLLBACK").IgnoreError();
  return status;
}

}  // namespace mirrorbus::storage
