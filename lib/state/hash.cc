#include "lib/state/hash.h"

#include <algorithm>
#include <type_traits>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mirrorbus::state {

uint64_t Hash(std::span<const uint8_t> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

namespace {

// Flattened, so that the choice among XXH3's paths, and what depends on the seed, leave the loop.
template <size_t kLeast, size_t kMost, class Seed>
[[gnu::flatten]] void HashEachOfSize(std::span<uint8_t* const> rows, size_t from, size_t size,
                                     Seed seed, uint64_t* __restrict out) {
  if (size < kLeast || size > kMost) __builtin_unreachable();
  for (const uint8_t* row : rows)
    *out++ = row != nullptr ? XXH3_64bits_withSeed(row + from, size, seed) : 0;
}

template <class Seed>
void HashEachSeeded(std::span<uint8_t* const> rows, size_t from, size_t size, Seed seed,
                    uint64_t* out) {
  if (size > 16 && size <= 64) return HashEachOfSize<17, 64>(rows, from, size, seed, out);
  if (size > 64 && size <= 96) return HashEachOfSize<65, 96>(rows, from, size, seed, out);
  for (const uint8_t* row : rows) *out++ = row != nullptr ? Hash({row + from, size}, seed) : 0;
}

}  // namespace

void HashEach(std::span<uint8_t* const> rows, size_t from, size_t to, uint64_t seed,
              uint64_t* out) {
  if (seed == 0)
    return HashEachSeeded(rows, from, to - from, std::integral_constant<uint64_t, 0>(), out);
  HashEachSeeded(rows, from, to - from, seed, out);
}

uint64_t HashBlocks(std::span<const uint8_t> value, size_t from, size_t to) {
  uint64_t sum = 0;
  for (size_t block = from / kBlockBytes; block * kBlockBytes < std::min(to, value.size());
       ++block) {
    const size_t start = block * kBlockBytes;
    // An odd weight makes the place of a block count, and loses none of its hash.
    sum +=
        Hash(value.subspan(start, std::min(kBlockBytes, value.size() - start))) * (2 * block + 1);
  }
  return sum;
}

}  // namespace mirrorbus::state
