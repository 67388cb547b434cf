// What each touched row of a table held before.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/state/ids.h"

namespace mirrorbus::state {

// It holds a copy of each row, in the order in which they were touched, and the row holds its
// copy's place. Editors add rows inline, through memory().
class RowJournal {
 public:
  // Call it whenever the table's directory of pages changes. A sparse table has none.
  void SetPages(std::span<uint8_t* const> pages, size_t stride);
  detail::TableMemory& memory() { return memory_; }

  bool empty() const { return memory_.journal_size == 0; }
  // For a row that is not in it yet.
  void Add(uint8_t* row) {
    if (memory_.journal_size == memory_.journal_capacity) [[unlikely]]
      Resize(std::max<size_t>(4, 2 * memory_.journal_capacity));
    memory_.AddToJournal(row);
  }
  // The copy of a row that is in it.
  uint8_t* Before(const uint8_t* row) const {
    return memory_.journal + Load<uint32_t>(row + detail::kRowJournal) * memory_.stride;
  }
  // For a row that is in it, and whose entity is about to be erased.
  void OnErase(const uint8_t* row) {
    if (GenerationOf(Before(row)) == GenerationOf(row)) erased_.push_back(SlotOf(row));
  }

  // These three are valid until it next changes. The first is in no order, and the others ascend.
  std::span<const uint32_t> slots() const { return {slots_.data(), memory_.journal_size}; }
  std::span<const uint32_t> SortedSlots() const;
  // The slots whose former entity was erased. One that moved may have come back.
  std::span<const uint32_t> ErasedSlots() const;

  // Empties it. It keeps its memory if that is at most `kept_bytes`.
  void Reset(size_t kept_bytes);

 private:
  void Resize(size_t rows);
  void SortByBits() const;

  detail::TableMemory memory_;
  std::vector<uint8_t> copies_;
  std::vector<uint32_t> slots_;
  mutable std::vector<uint32_t> erased_;
  mutable std::vector<uint32_t> sorted_;
  mutable size_t sorted_size_ = 0;  // The journal's size when `sorted_` was filled.
  // A bit for each slot, and for each page. They are all 0 except within SortByBits.
  mutable std::vector<uint64_t> slot_bits_;
  mutable std::vector<uint64_t> page_bits_;
};

}  // namespace mirrorbus::state
