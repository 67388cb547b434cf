// A large delta as several frames, which can be stored one at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/wire/frame.h"

namespace mirrorbus::storage {

// Deltas from `base` to the store's last commit, each with some of `changes` and about `part_bytes`
// of values at most, unless one entity has more. Only all of them, in order, give the digest.
std::vector<wire::Body> DeltaParts(const state::Store& store, uint64_t base,
                                   const state::ChangeSet& changes, size_t part_bytes);

}  // namespace mirrorbus::storage
