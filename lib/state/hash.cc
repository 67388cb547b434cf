#include "lib/state/hash.h"

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mirrorbus::state {

uint64_t Hash(std::span<const uint8_t> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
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
