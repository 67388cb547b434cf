// Whether a few entities that changed different numbers should share a group.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "lib/state/stamps/change_set.h"
#include "lib/wire/groups/group_format.h"

namespace mirrorbus::wire {

// A group's shape, count and widths can outweigh its values, as in one cell's share of a delta.
// Then it is cheaper to send each of a few entities the fields that any of them changed.
struct JoinedGroup {
  size_t groups = 0;  // How many it takes the place of.
  absl::InlinedVector<uint16_t, 16> columns;
  absl::InlinedVector<state::MoveBound, 32> bounds;  // For each number, over all the entities.
  absl::InlinedVector<state::Id, kBlockEntities> ids;
  absl::InlinedVector<uint32_t, kBlockEntities> entries;  // Each id's index in ChangeSet::ids.
};

// Joins the group at `first`, which is of `table`, with some that follow it, if that saves bytes.
std::optional<JoinedGroup> JoinSmallGroups(const state::Table& table,
                                           const state::ChangeSet& changes, size_t first);

}  // namespace mirrorbus::wire
