// SQLite's calls, with absl::Status for errors.
#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/statusor.h"

namespace mirrorbus::storage {

class Sql {
 public:
  // Numbers keep their bits. All strings are blobs.
  using Value = std::variant<uint64_t, std::string_view>;
  struct Row {
    uint64_t Number(int column) const { return sqlite3_column_int64(statement, column); }
    std::string_view Blob(int column) const;
    sqlite3_stmt* statement;
  };

  static absl::StatusOr<std::unique_ptr<Sql>> Open(const std::string& path, bool create);
  explicit Sql(std::string path) : path_(std::move(path)) {}
  Sql(const Sql&) = delete;
  Sql& operator=(const Sql&) = delete;
  ~Sql();

  // One statement, which is a literal and is prepared only once.
  absl::Status Run(const char* statement, std::initializer_list<Value> values = {},
                   const std::function<void(Row)>& on_row = nullptr);
  absl::StatusOr<uint64_t> Number(const char* query);
  absl::Status Script(const std::string& statements);
  absl::Status Transaction(const std::function<absl::Status()>& body);

  // Moves the write-ahead log into the file, and cuts the log to nothing. It waits for no reader.
  absl::Status EmptyLog();
  // Copies as much of the log into the file as readers allow, and leaves the log its size.
  absl::Status CopyLog();
  void DropCache() { sqlite3_db_release_memory(handle_); }

  // Closing otherwise moves the write-ahead log into the file, which a refused file is spared.
  void KeepLogOnClose(bool keep) {
    sqlite3_db_config(handle_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep ? 1 : 0, nullptr);
  }
  absl::Status Damaged(std::string_view how) const;

 private:
  absl::Status Check(int result) const;

  const std::string path_;
  sqlite3* handle_ = nullptr;
  std::map<const char*, sqlite3_stmt*> prepared_;
};

}  // namespace mirrorbus::storage
