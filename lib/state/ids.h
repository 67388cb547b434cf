// The store's small value types and its limits.
#pragma once

#include <algorithm>
#include <bit>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "mirrorbus/detail/row.h"

namespace mirrorbus::state {

using detail::Bytes;
using detail::Load;
using detail::MaybeBytes;
using detail::Save;

inline constexpr uint32_t kMaxSlots = uint32_t{1} << 26;    // In one collection.
inline constexpr size_t kMaxCollections = 1024;             // In one topic.
inline constexpr size_t kMaxValueBytes = size_t{64} << 20;  // One string, vector or nested value.

// An entity id as stored and sent: generations count from 1, without the epoch's salt.
struct Id {
  uint32_t slot = 0;
  uint32_t generation = 0;
  friend bool operator==(Id, Id) = default;
  friend auto operator<=>(Id, Id) = default;
};

struct SlotRange {
  uint32_t collection = 0;
  uint32_t first = 0;
  uint32_t end = 0;
  friend bool operator==(SlotRange, SlotRange) = default;
};

struct ByteRange {
  uint32_t offset = 0;
  uint32_t length = 0;
};

inline uint32_t SlotOf(const uint8_t* row) { return Load<uint32_t>(row + detail::kRowSlot); }
inline uint32_t GenerationOf(const uint8_t* row) {
  return Load<uint32_t>(row + detail::kRowGeneration);
}
inline Id IdOf(const uint8_t* row) {
  return std::bit_cast<Id>(Load<uint64_t>(row + detail::kRowSlot));
}
inline Cell CellOf(const uint8_t* row) { return Load<Cell>(row + detail::kRowCell); }

// Starts fetching two cache lines, from the start of a row.
inline void Fetch(const uint8_t* row) {
  __builtin_prefetch(row, 1);
  __builtin_prefetch(row + 64, 1);
  asm volatile("");  // GCC drops calls to a function that does nothing but prefetch.
}

// Calls visit(size) with the common sizes as constants, so that a copy compiles to plain moves.
template <class Visit>
auto WithSize(size_t size, Visit visit) {
  switch (size) {
    case 1:
      return visit(std::integral_constant<size_t, 1>());
    case 2:
      return visit(std::integral_constant<size_t, 2>());
    case 4:
      return visit(std::integral_constant<size_t, 4>());
    case 8:
      return visit(std::integral_constant<size_t, 8>());
    case 12:
      return visit(std::integral_constant<size_t, 12>());
    default:
      return visit(size);
  }
}

// Copies up to 16 bytes without a call.
inline void CopyShort(uint8_t* to, Bytes from) {
  const auto both_ends = [&]<class Word>(Word) {
    const size_t last = from.size() - sizeof(Word);
    Save(to, Load<Word>(from.data()));
    Save(to + last, Load<Word>(from.data() + last));
  };
  if (from.size() >= 8) {
    both_ends(uint64_t{});
  } else if (from.size() >= 4) {
    both_ends(uint32_t{});
  } else if (from.size() >= 2) {
    both_ends(uint16_t{});
  } else if (!from.empty()) {
    *to = from.front();
  }
}

// Those of the bytes that the value has.
inline Bytes PartOf(Bytes value, size_t offset, size_t size) {
  value = value.subspan(std::min(offset, value.size()));
  return value.first(std::min(size, value.size()));
}

inline bool SameBytes(MaybeBytes a, MaybeBytes b) {
  if (!a || !b) return !a && !b;
  return a->size() == b->size() &&
         (a->empty() || std::memcmp(a->data(), b->data(), a->size()) == 0);
}

}  // namespace mirrorbus::state
