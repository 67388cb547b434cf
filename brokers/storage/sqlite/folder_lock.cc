#include "brokers/storage/sqlite/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

// Each folder that it makes is for its owner alone, and outlasts a power cut.
absl::Status MakeFolders(const std::string& folder, const std::string& failed) {
  std::filesystem::path path;
  for (const std::filesystem::path& part : std::filesystem::path(folder)) {
    path /= part;
    if (access(path.c_str(), F_OK) == 0) continue;
    if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST)
      return absl::ErrnoToStatus(errno, failed);
    MB_RETURN_IF_ERROR(SyncFolder(path / ".."));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<FolderLock>> FolderLock::Take(const std::string& folder,
                                                             const std::string& path) {
  const std::string failed = absl::StrCat("cannot use the data folder ", folder);
  MB_RETURN_IF_ERROR(MakeFolders(folder, failed));
  const int fd = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) return absl::ErrnoToStatus(errno, failed);
  auto lock = std::make_unique<FolderLock>(fd);
  if (flock(fd, LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, failed);
  return absl::AlreadyExistsError(absl::StrCat(failed, ": it is in use by another broker"));
}

FolderLock::~FolderLock() {
  parent_only_.reset();
  close(fd_);
}

uint64_t FolderLock::ReadCount() const {
  std::array<char, 21> text{};
  uint64_t count = 0;
  return pread(fd_, text.data(), text.size() - 1, 0) == 20 && absl::SimpleAtoi(text.data(), &count)
             ? count
             : 0;
}

void FolderLock::WriteCount(uint64_t commits) const {
  const std::string text = absl::StrCat(absl::Dec(commits, absl::kZeroPad20), "\n");
  // If this fails, the count is only too low.
  [[maybe_unused]] const ssize_t written = pwrite(fd_, text.data(), text.size(), 0);
}

absl::Status SyncFolder(const std::string& folder) {
  const int fd = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // One that may be written but not read cannot be synced, and some file systems sync none.
  if (fd < 0) return absl::OkStatus();
  const int error = fsync(fd) == 0 || errno == EINVAL ? 0 : errno;
  close(fd);
  return absl::ErrnoToStatus(error, absl::StrCat("cannot sync ", folder));
}

}  // namespace mirrorbus::storage
