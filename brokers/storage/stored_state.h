// A state as it is stored: the frames of a baseline, and then deltas.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "brokers/storage/database.h"
#include "lib/sync/snapshot.h"

namespace mirrorbus::storage {

using sync::LoadedSnapshot;

// The record of a store's last commit, with none of the flags set.
TopicRecord RecordOf(std::string name, const state::Store& store);

// DataLoss unless the frames lead to exactly the record's commit and digest.
absl::StatusOr<LoadedSnapshot> Restore(const TopicRecord& record,
                                       std::span<const wire::Body> frames);

}  // namespace mirrorbus::storage
