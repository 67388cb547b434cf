// A state as it is stored: the frames of a baseline, and then deltas.
#pragma once

#include <span>

#include "brokers/storage/database.h"
#include "lib/sync/snapshot.h"

namespace mirrorbus::storage {

// The record of a store's last commit, with none of the flags set.
TopicRecord RecordOf(std::string name, const state::Store& store);

// DataLoss unless the frames lead to exactly the record's commit and digest.
absl::StatusOr<sync::LoadedSnapshot> Restore(const TopicRecord& record,
                                             std::span<const wire::Body> frames);

}  // namespace mirrorbus::storage
