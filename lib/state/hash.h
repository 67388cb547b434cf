// The hashes that both ends must agree on.
#pragma once

#include <cstdint>
#include <span>

namespace mirrorbus::state {

// XXH3, 64 bits.
uint64_t Hash(std::span<const uint8_t> bytes, uint64_t seed = 0);

// Hash of bytes [from, to) of each row that is not null.
void HashEach(std::span<uint8_t* const> rows, size_t from, size_t to, uint64_t seed, uint64_t* out);

// Long values are hashed in blocks, so that an edit rehashes only the blocks that it touches.
inline constexpr size_t kBlockBytes = 256;

// The share that the blocks overlapping bytes [from, to) have in a long value's hash.
uint64_t HashBlocks(std::span<const uint8_t> value, size_t from, size_t to);

}  // namespace mirrorbus::state
