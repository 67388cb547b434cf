// The hashes that both ends must agree on.
#pragma once

#include <cstdint>
#include <span>

namespace mirrorbus::state {

// XXH3, 64 bits.
uint64_t Hash(std::span<const uint8_t> bytes, uint64_t seed = 0);

// Stores in each row its entity's hash, which covers it up to `end`, or 0 if it is free. Returns
// what that adds to the sum of the hashes. Meanwhile it fetches as many rows of `ahead`.
uint64_t RehashRows(std::span<uint8_t* const> rows, size_t end, uint64_t collection,
                    uint8_t* const* ahead);

// Long values are hashed in blocks, so that an edit rehashes only the blocks that it touches.
inline constexpr size_t kBlockBytes = 256;

// The share that the blocks overlapping bytes [from, to) have in a long value's hash.
uint64_t HashBlocks(std::span<const uint8_t> value, size_t from, size_t to);

}  // namespace mirrorbus::state
