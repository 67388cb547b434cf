// The room on the disk that lets a SQLite database remove a topic when that disk is full.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace mirrorbus::storage {

// A removal is a write to the write-ahead log like any other, so it needs two things. The log can
// be emptied, because the database's file already has room for every page in it. And the log can
// then grow, because a file of reserved room is deleted.
class DiskRoom {
 public:
  static constexpr uint64_t kReserveBytes = uint64_t{1} << 20;

  explicit DiskRoom(std::string database_path) : path_(std::move(database_path)) {}
  DiskRoom(const DiskRoom&) = delete;
  DiskRoom& operator=(const DiskRoom&) = delete;
  // Closing any descriptor of a file drops SQLite's locks on it, so close the database first.
  ~DiskRoom();

  // Makes the database's file at least this long. A failure leaves it as it was.
  absl::Status Allocate(uint64_t bytes);
  // Whether it could be made longer by as much as the reserve.
  absl::Status CheckSpare();

  // If it fails it keeps what it got, since another program would fill that room.
  absl::Status TakeReserve();
  void ReleaseReserve();

 private:
  absl::Status Extend(uint64_t least_bytes, uint64_t trial_bytes);
  std::string ReservePath() const { return path_ + "-reserve"; }

  const std::string path_;
  int fd_ = -1;
  bool reserved_ = false;
};

}  // namespace mirrorbus::storage
