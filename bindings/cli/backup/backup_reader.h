// Reads the whole of a backup into memory and checks it, so that a bad one touches no topic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "bindings/cli/backup/backup_format.h"
#include "bindings/cli/backup/backup_types.h"

namespace mirrorbus::cli {

struct BackupState {
  struct StoredEntity {
    size_t type = 0;  // An index into `types`.
    Cell cell = 0;
    detail::Record record;
  };
  Types types;
  std::deque<StoredEntity> entities;
  uint64_t tick = 0;
};

class BackupReader {
 public:
  // An `edited` backup's checksum is ignored, and its lines are read with the schema's types.
  BackupReader(Types of_schema, bool edited) : of_schema_(std::move(of_schema)), edited_(edited) {}

  // Call this with each line that is not blank, in order, until a call fails.
  absl::Status Take(std::string_view text);
  absl::StatusOr<BackupState> Finish() &&;

 private:
  absl::Status TakeFirst(Json line);
  absl::Status TakePiece(Json line);
  absl::Status TakePut(Json line);
  absl::Status TakeLast(Json line, std::string_view text);
  absl::StatusOr<size_t> TypeOf(Json line) const;
  // Moves `pieces_` into the entity.
  absl::Status AddPieces(BackupState::StoredEntity& entity);

  const Types of_schema_;
  const bool edited_;
  Types own_;  // As the first line has them, in the order of `state_.types`.
  BackupState state_;
  BackupChecksum checksum_;
  std::map<std::string, std::string> pieces_;  // The next entity's stored values, by field.
  bool ended_ = false;
  JsonDocument document_;
};

}  // namespace mirrorbus::cli
