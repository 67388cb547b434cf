// A state as it is stored: the frames of a baseline, and then deltas.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "brokers/storage/database.h"
#include "lib/wire/frame.h"

namespace mirrorbus::storage {

struct Image {
  std::unique_ptr<state::Store> store;
  size_t snapshot_bytes = 0;
  size_t log_bytes = 0;
};

// A store's last commit. It sets no flags.
Record RecordOf(std::string name, const state::Store& store);
absl::StatusOr<std::vector<wire::Body>> Snapshot(const state::Store& store);

// DataLoss unless the frames lead to exactly the record's commit and digest.
absl::StatusOr<Image> Restore(const Record& record, std::span<const wire::Body> frames);
// One step of that. It leaves the frame's stamps in `contents`, and compares no digest.
absl::StatusOr<wire::Frame> Replay(wire::Body body, state::Store& store, wire::Contents& contents);

}  // namespace mirrorbus::storage
