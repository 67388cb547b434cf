// Keeps a second broker out of a data folder, and remembers how far the database there has come.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lib/transport/os/fork.h"

namespace mirrorbus::storage {

// SQLite takes a damaged write-ahead log for one that a crash cut short, and opens at an older
// state without a word. A count of its commits that is kept outside it shows that.
class FolderLock {
 public:
  static absl::StatusOr<std::unique_ptr<FolderLock>> Take(const std::string& folder,
                                                          const std::string& path);
  explicit FolderLock(int fd) : fd_(fd) {}
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  // The count is never synced, so after a power cut it may be too low, but never too high.
  uint64_t ReadCount() const;
  void WriteCount(uint64_t commits) const;

 private:
  const int fd_;
  std::optional<transport::ParentOnlyDescriptor> parent_only_{fd_};
};

// Makes a new name in the folder outlast a power cut.
absl::Status SyncFolder(const std::string& folder);

}  // namespace mirrorbus::storage
