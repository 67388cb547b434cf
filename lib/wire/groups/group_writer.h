// Turns stamps into groups, with the values of a store's last commit.
#pragma once

#include "lib/state/stamps/change_set.h"
#include "lib/wire/groups/section.h"

namespace mirrorbus::wire {

// Appends to a section. If the values exceed `max_bytes`, it only adds them to `value_bytes`, and
// returns false.
bool EncodeGroups(const state::Store& store, const state::ChangeSet& changes, size_t max_bytes,
                  Section& section);

}  // namespace mirrorbus::wire
