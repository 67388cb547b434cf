// A file of checksummed records. A crash can cut its last record short, and harm no other.
// docs/reference/file-formats.md has the format.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/wire/body.h"

namespace mirrorbus::client {

// An open file, or none.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

class RecordFile {
 public:
  using Record = std::span<const uint8_t>;

  // Gives no records only if there is no such file. Fails with DataLoss if the file is damaged, and
  // with FailedPrecondition if it has another format.
  static absl::StatusOr<std::vector<wire::Body>> Read(const std::string& path);

  explicit RecordFile(std::string path) : path_(std::move(path)) {}

  // Makes these the file's only records, at once and so that they outlast a power cut.
  absl::Status Replace(std::span<const Record> records);
  // The record outlasts the process at once, and a power cut after Sync.
  absl::Status Append(Record record);
  absl::Status Sync();
  // False before the first Replace, and after a failure until the next.
  bool appendable() const { return file_.get() >= 0; }
  const std::string& path() const { return path_; }

 private:
  absl::Status Fail(int error);

  const std::string path_;
  FileDescriptor file_;
  bool synced_ = true;
};

// Makes the names in a folder outlast a power cut, where the file system can.
void SyncNames(const std::string& folder);

}  // namespace mirrorbus::client
