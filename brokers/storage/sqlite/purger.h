// Takes what is left of removed topics out of a SQLite database's files.
#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "brokers/storage/sqlite/disk_room.h"
#include "brokers/storage/sqlite/sql.h"

namespace mirrorbus::storage {

// A topic is removed once its row in `topics` is. The rest takes time and room in proportion to its
// size, so it is done in steps: deleting its frames, cutting the free pages off the file, and
// emptying the write-ahead log.
class Purger {
 public:
  Purger(Sql& sql, DiskRoom& room) : sql_(sql), room_(room) {}

  // `topic` is the id that its row had.
  void OnErased(uint64_t topic) { erased_.insert(topic); }
  // The frames of this id have no row yet, and are to stay.
  void StartSparing(uint64_t topic) { spared_.insert(topic); }
  void StopSparing(uint64_t topic) { spared_.erase(topic); }
  // A step that only deletes frames, and leaves their pages for reuse. True once none are left.
  absl::StatusOr<bool> DeleteStep();
  // True once nothing is left.
  absl::StatusOr<bool> Step();

 private:
  absl::Status FindLeftovers();
  absl::StatusOr<bool> ShortStep();
  absl::StatusOr<bool> TryStep(uint64_t pages);
  absl::Status DeleteFrames(uint64_t& pages);
  absl::Status MakeShrinkable();
  absl::StatusOr<bool> Shrink(uint64_t pages);

  Sql& sql_;
  DiskRoom& room_;
  std::set<uint64_t> erased_;
  std::set<uint64_t> spared_;
  bool searched_ = false;  // For frames that an earlier run left.
  bool tried_vacuum_ = false;
  bool short_of_room_ = false;
  std::optional<uint64_t> free_pages_;  // As the last step left them.
};

}  // namespace mirrorbus::storage
