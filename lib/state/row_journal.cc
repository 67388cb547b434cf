#include "lib/state/row_journal.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "schemas/invariant.h"

namespace mirrorbus::state {
namespace {

// Fewer slots than this are sorted by comparing them.
constexpr size_t kLeastSortedByBits = 16;
// This many slots of a page are listed with no branch, since their count cannot be predicted.
constexpr size_t kSlotsListedAtOnce = 8;

// Appends `first` plus the place of each bit. It may write one more number, past the last.
uint32_t* ListBits(uint64_t bits, uint32_t first, uint32_t* out) {
  while (bits != 0) {
    for (size_t i = 0; i < kSlotsListedAtOnce; ++i) {
      *out = first + std::countr_zero(bits | uint64_t{1} << 63);
      out += bits != 0 ? 1 : 0;
      bits &= bits - 1;
    }
  }
  return out;
}

}  // namespace

void RowJournal::SetPages(std::span<uint8_t* const> pages, size_t stride) {
  memory_.pages = pages.data();
  memory_.page_count = pages.size();
  memory_.stride = stride;
}

void RowJournal::Resize(size_t rows) {
  slots_.resize(rows);
  copies_.resize(rows * memory_.stride);
  memory_.journal = copies_.data();
  memory_.journal_slots = slots_.data();
  memory_.journal_capacity = rows;
}

void RowJournal::SortByBits() const {
  constexpr uint32_t kPageSlots = detail::TableMemory::kPageSlots;
  slot_bits_.resize(memory_.page_count);
  page_bits_.resize((memory_.page_count + 63) / 64);
  uint64_t* const slot_bits = slot_bits_.data();
  uint64_t* const page_bits = page_bits_.data();
  const bool all_pages = slots().size() >= memory_.page_count;
  if (all_pages) std::ranges::fill(page_bits_, UINT64_MAX);
  for (const uint32_t slot : slots()) {
    slot_bits[slot / kPageSlots] |= uint64_t{1} << slot % kPageSlots;
    if (!all_pages) page_bits[slot / kPageSlots / 64] |= uint64_t{1} << slot / kPageSlots % 64;
  }
  uint32_t* out = sorted_.data();
  for (size_t word = 0; word < page_bits_.size(); ++word) {
    for (uint64_t pages = std::exchange(page_bits[word], 0); pages != 0; pages &= pages - 1) {
      const size_t page = word * 64 + std::countr_zero(pages);
      if (page < slot_bits_.size())
        out = ListBits(std::exchange(slot_bits[page], 0), page * kPageSlots, out);
    }
  }
  MB_INVARIANT(out == sorted_.data() + slots().size());
}

std::span<const uint32_t> RowJournal::SortedSlots() const {
  const size_t size = memory_.journal_size;
  if (std::exchange(sorted_size_, size) == size) return {sorted_.data(), size};
  if (sorted_.size() <= size) sorted_.resize(size + 1);
  if (memory_.page_count != 0 && size >= kLeastSortedByBits) {
    SortByBits();
  } else {
    std::sort(sorted_.begin(), std::copy(slots().begin(), slots().end(), sorted_.begin()));
  }
  return {sorted_.data(), size};
}

std::span<const uint32_t> RowJournal::ErasedSlots() const {
  std::ranges::sort(erased_);
  erased_.erase(std::unique(erased_.begin(), erased_.end()), erased_.end());
  return erased_;
}

void RowJournal::Reset(size_t kept_bytes) {
  MB_INVARIANT(memory_.journal_size <= slots_.size());
  if (copies_.size() > kept_bytes) {
    const detail::TableMemory old = std::exchange(*this, {}).memory_;
    SetPages({old.pages, old.page_count}, old.stride);
  }
  memory_.journal_size = sorted_size_ = 0;
  erased_.clear();
}

}  // namespace mirrorbus::state
