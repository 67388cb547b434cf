// A whole state as a list of frames, for storing.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/wire/frame.h"

namespace mirrorbus::sync {

struct LoadedSnapshot {
  std::unique_ptr<state::Store> store;
  size_t snapshot_bytes = 0;
  size_t log_bytes = 0;  // The bytes of the deltas that followed the snapshot.
};

// Encodes a store's last commit.
absl::StatusOr<std::vector<wire::Body>> Snapshot(const state::Store& store);
// Builds a store from a snapshot and any deltas after it. DataLoss if the digest is then wrong.
absl::StatusOr<LoadedSnapshot> ReadSnapshot(std::span<const wire::Body> frames);
// Applies one stored frame. It leaves the frame's stamps in `contents`, and compares no digest.
absl::StatusOr<wire::Frame> Replay(wire::Body body, state::Store& store, wire::Contents& contents);

}  // namespace mirrorbus::sync
