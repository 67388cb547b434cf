// How a table's rows lie in memory, for the code that reaches them inline. Not for applications.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace mirrorbus::detail {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const uint8_t>;
using MaybeBytes = std::optional<Bytes>;

template <class T>
T Load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void Save(uint8_t* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// Every stored row starts with these, unaligned. A free row has generation 0.
inline constexpr uint32_t kRowHash = 0;
inline constexpr uint32_t kRowJournal = 8;
inline constexpr uint32_t kRowWritten = 12;
inline constexpr uint32_t kRowCell = 16;
inline constexpr uint32_t kRowSlot = 24;
inline constexpr uint32_t kRowGeneration = 28;
inline constexpr uint32_t kRowFields = 32;

// kRowWritten is 0 unless the row is in its table's journal. Then it has a bit for each of the
// first fixed columns that was written, one for any other change, and one that only says so.
inline constexpr uint32_t kWrittenOther = uint32_t{1} << 31;
inline constexpr uint32_t kWrittenNothing = uint32_t{1} << 30;
constexpr uint32_t WrittenBit(uint32_t column) {
  return column < 30 ? 1U << column : kWrittenOther;
}

// A value of variable size that is no longer than this sits in its row, after a byte that is its
// length plus one. That byte is 0 if the value is absent.
inline constexpr size_t kMaxShortBytes = 15;

// Zero if the bytes are the same. It takes no branch, so many results can be combined.
template <size_t kSize>
inline uint64_t DifferingBits(const uint8_t* a, const uint8_t* b) {
  if constexpr (kSize > 64) {
    return std::memcmp(a, b, kSize) != 0;
  } else if constexpr (kSize >= 8) {
    return (Load<uint64_t>(a) ^ Load<uint64_t>(b)) | DifferingBits<kSize - 8>(a + 8, b + 8);
  } else if constexpr (kSize >= 4) {
    return (Load<uint32_t>(a) ^ Load<uint32_t>(b)) | DifferingBits<kSize - 4>(a + 4, b + 4);
  } else if constexpr (kSize >= 2) {
    return (Load<uint16_t>(a) ^ Load<uint16_t>(b)) | DifferingBits<kSize - 2>(a + 2, b + 2);
  } else if constexpr (kSize == 1) {
    return *a ^ *b;
  } else {
    return 0;
  }
}

// Whether the field of variable size at `at` holds this value, which has kMaxShortBytes at most.
inline bool HoldsShort(const uint8_t* at, Bytes value) {
  const size_t size = value.size();
  const uint8_t* bytes = value.data();
  if (*at++ != size + 1) return false;
  if (size >= 8)
    return (DifferingBits<8>(at, bytes) | DifferingBits<8>(at + size - 8, bytes + size - 8)) == 0;
  if (size >= 4)
    return (DifferingBits<4>(at, bytes) | DifferingBits<4>(at + size - 4, bytes + size - 4)) == 0;
  return size == 0 ||
         (at[0] == bytes[0] && at[size / 2] == bytes[size / 2] && at[size - 1] == bytes[size - 1]);
}

// Where a table's pages and journal are. The table keeps this up to date.
struct TableMemory {
  static constexpr uint32_t kPageSlots = 64;
  // Rows of one to two times this size are copied with no call.
  static constexpr size_t kCopyBytes = 64;

  // A slot's row, live or not. Null if it is in no page.
  uint8_t* Address(uint32_t slot) const {
    uint8_t* page = slot / kPageSlots < page_count ? pages[slot / kPageSlots] : nullptr;
    return page != nullptr ? page + slot % kPageSlots * stride : nullptr;
  }

  // Adds a row that is not in the journal yet, and for which it has room. The caller then sets the
  // row's kRowWritten. No address here depends on the row's contents, so the processor can go on to
  // the next row while this one is being fetched.
  [[gnu::always_inline]] void AddToJournal(uint8_t* row) {
    const size_t size = stride;
    const size_t place = journal_size++;
    uint8_t* copy = journal + place * size;
    journal_slots[place] = Load<uint32_t>(row + kRowSlot);
    if (size - kCopyBytes <= kCopyBytes) [[likely]] {
      constexpr size_t kHalf = kCopyBytes / 2;
      std::memcpy(copy, row, kCopyBytes);
      if (size > kCopyBytes + kHalf) std::memcpy(copy + kCopyBytes, row + kCopyBytes, kHalf);
      std::memcpy(copy + size - kHalf, row + size - kHalf, kHalf);
    } else {
      std::memcpy(copy, row, size);
    }
    Save(row + kRowJournal, static_cast<uint32_t>(place));
  }

  uint8_t* const* pages = nullptr;
  size_t page_count = 0;
  size_t stride = 0;
  uint8_t* journal = nullptr;
  uint32_t* journal_slots = nullptr;  // The slot of each row of the journal.
  size_t journal_size = 0;            // In rows.
  size_t journal_capacity = 0;
};

}  // namespace mirrorbus::detail
