#include "lib/state/hash.h"

#include <algorithm>
#include <type_traits>

#include "lib/state/ids.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mirrorbus::state {

uint64_t Hash(std::span<const uint8_t> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

namespace {

uint64_t ReplaceHash(uint8_t* row, uint64_t hash) {
  const auto old = Load<uint64_t>(row + detail::kRowHash);
  Save(row + detail::kRowHash, hash);
  return hash - old;
}

// An entity in cell 0 leaves its cell out.
[[gnu::noinline]] uint64_t RehashAny(uint8_t* row, size_t end, uint64_t seed) {
  const size_t from = CellOf(row) == 0 ? detail::kRowSlot : detail::kRowCell;
  return ReplaceHash(row, GenerationOf(row) == 0 ? 0 : Hash({row + from, end - from}, seed));
}

// Flattened, so that the choice among XXH3's paths, and what depends on the seed, leave the loop.
template <size_t kFrom, size_t kLeast, size_t kMost, class Seed>
[[gnu::flatten, gnu::noinline]] uint64_t RehashSized(std::span<uint8_t* const> rows, size_t end,
                                                     Seed seed, uint8_t* const* ahead) {
  const size_t size = end - kFrom;
  if (size < kLeast || size > kMost) __builtin_unreachable();
  uint64_t change = 0;
  for (uint8_t* row : rows) {
    const uint8_t* next = *ahead++;
    __builtin_prefetch(next, 1);
    __builtin_prefetch(next + kFrom + size - 1, 1);
    if (GenerationOf(row) != 0 && (CellOf(row) == 0) == (kFrom == detail::kRowSlot)) [[likely]] {
      change += ReplaceHash(row, XXH3_64bits_withSeed(row + kFrom, size, seed));
    } else {
      change += RehashAny(row, end, seed);
    }
  }
  return change;
}

// Quickest for rows whose hash starts at kFrom.
template <size_t kFrom, class Seed>
uint64_t RehashFrom(std::span<uint8_t* const> rows, size_t end, Seed seed, uint8_t* const* ahead) {
  const size_t size = end - kFrom;
  if (size > 16 && size <= 32) return RehashSized<kFrom, 17, 32>(rows, end, seed, ahead);
  if (size > 32 && size <= 64) return RehashSized<kFrom, 33, 64>(rows, end, seed, ahead);
  if (size > 64 && size <= 96) return RehashSized<kFrom, 65, 96>(rows, end, seed, ahead);
  uint64_t change = 0;
  for (uint8_t* row : rows) {
    Fetch(*ahead++);
    change += RehashAny(row, end, seed);
  }
  return change;
}

}  // namespace

uint64_t RehashRows(std::span<uint8_t* const> rows, size_t end, uint64_t collection,
                    uint8_t* const* ahead) {
  if (rows.size() == 1) return RehashAny(rows[0], end, collection);
  const auto rehash = [&](auto seed) {
    return rows.empty() || CellOf(rows[0]) == 0
               ? RehashFrom<detail::kRowSlot>(rows, end, seed, ahead)
               : RehashFrom<detail::kRowCell>(rows, end, seed, ahead);
  };
  return collection == 0 ? rehash(std::integral_constant<uint64_t, 0>()) : rehash(collection);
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
