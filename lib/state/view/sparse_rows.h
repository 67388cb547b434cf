// The rows of a table that holds few of its slots.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "lib/state/row_arena.h"

namespace mirrorbus::state {

// Gives a row only to the slots that need one, and reuses the rows that come back. Finding a slot's
// row takes constant time: its place in its block is the number of slots with rows before it.
class SparseRows {
 public:
  static constexpr uint32_t kNoSlot = UINT32_MAX;

  explicit SparseRows(size_t stride);

  // Null if the slot has no row.
  [[gnu::pure]] uint8_t* Find(uint32_t slot) const;
  // The first slot from `slot` on that has a row, or kNoSlot.
  uint32_t Next(uint32_t slot) const;
  size_t size() const { return size_; }
  size_t row_bytes() const { return arena_.used(); }  // Spare rows count too.
  size_t MemoryBytes() const;

  // Gives a row of zeros to a slot that has none.
  uint8_t* Add(uint32_t slot);
  // Takes back a slot's row. Its memory stays readable.
  void Remove(uint32_t slot);

 private:
  static constexpr uint32_t kBlockWords = 8;
  static constexpr uint32_t kBlockSlots = 64 * kBlockWords;

  struct Block {
    std::vector<uint8_t*> rows;                       // In order of slot.
    std::array<uint16_t, kBlockWords> rows_before{};  // For each word of `bits`.
    std::array<uint64_t, kBlockWords> bits{};         // Set for each slot that has a row.

    size_t PlaceOf(uint32_t slot) const;
    size_t MemoryBytes() const { return sizeof *this + rows.capacity() * sizeof(uint8_t*); }
  };

  size_t stride_;
  RowArena arena_;
  std::vector<uint8_t*> spare_;
  std::vector<std::unique_ptr<Block>> blocks_;  // Null for a block with no rows.
  size_t block_bytes_ = 0;
  size_t size_ = 0;
};

}  // namespace mirrorbus::state
