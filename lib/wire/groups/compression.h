// zstd, for the values of a group.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace mirrorbus::wire {

// Smaller values are never compressed.
inline constexpr size_t kLeastCompressedBytes = 1024;
// What all the compressed groups of one frame may expand to.
inline constexpr size_t kMaxExpandedBytes = size_t{256} << 20;

// Returns nothing unless compressing saves half. For long input, a sample decides that cheaply.
std::optional<std::vector<uint8_t>> Compress(std::span<const uint8_t> bytes);
// False unless the expanded bytes fill `out` exactly.
bool Expand(std::span<const uint8_t> compressed, std::span<uint8_t> out);

}  // namespace mirrorbus::wire
