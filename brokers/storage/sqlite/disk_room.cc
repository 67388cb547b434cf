#include "brokers/storage/sqlite/disk_room.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace mirrorbus::storage {
namespace {

constexpr uint64_t kReserveStepBytes = uint64_t{32} << 10;

int AllocateRange(int fd, uint64_t from, uint64_t to) {
  int error = EINTR;
  while (error == EINTR)
    error = posix_fallocate(fd, static_cast<off_t>(from), static_cast<off_t>(to - from));
  // Some file systems cannot allocate ahead. There a write finds out for itself.
  return error == EINVAL || error == EOPNOTSUPP ? 0 : error;
}

absl::Status StatusOfAllocation(int error, const std::string& path) {
  if (error == 0) return absl::OkStatus();
  const std::string text = absl::StrCat(path, ": ", std::generic_category().message(error));
  if (error != ENOSPC && error != EDQUOT && error != EFBIG) return absl::UnavailableError(text);
  return absl::ResourceExhaustedError(absl::StrCat(text, ": the disk is full"));
}

}  // namespace

DiskRoom::~DiskRoom() {
  if (fd_ >= 0) close(fd_);
}

absl::Status DiskRoom::Allocate(uint64_t bytes) { return Extend(bytes, 0); }
absl::Status DiskRoom::CheckSpare() { return Extend(0, kReserveBytes); }

absl::Status DiskRoom::Extend(uint64_t least_bytes, uint64_t trial_bytes) {
  if (fd_ < 0) fd_ = open(path_.c_str(), O_RDWR | O_CLOEXEC);
  const off_t end = fd_ < 0 ? -1 : lseek(fd_, 0, SEEK_END);
  if (end < 0) return StatusOfAllocation(errno, path_);
  const auto size = static_cast<uint64_t>(end);
  const uint64_t wanted = std::max(least_bytes, size + trial_bytes);
  if (wanted == size) return absl::OkStatus();
  int error = AllocateRange(fd_, size, wanted);
  if ((error != 0 || trial_bytes != 0) && ftruncate(fd_, end) != 0 && error == 0) error = errno;
  return StatusOfAllocation(error, path_);
}

absl::Status DiskRoom::TakeReserve() {
  if (reserved_) return absl::OkStatus();
  const int fd = open(ReservePath().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  int error = fd < 0 ? errno : 0;
  for (uint64_t held = 0; error == 0 && held < kReserveBytes; held += kReserveStepBytes)
    error = AllocateRange(fd, held, held + kReserveStepBytes);
  if (fd >= 0) close(fd);
  // Only a lack of room is a reason to refuse a write, which would take the room that is left.
  reserved_ = error != ENOSPC && error != EDQUOT;
  return reserved_ ? absl::OkStatus() : StatusOfAllocation(error, path_);
}

void DiskRoom::ReleaseReserve() {
  unlink(ReservePath().c_str());
  reserved_ = false;
}

}  // namespace mirrorbus::storage
