#include "lib/state/view/sparse_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace mirrorbus::state {
namespace {

constexpr size_t kRowChunkBytes = 4096;  // Rows are allocated about this much at a time.
// From here on, the unused end of a huge page is a small share of the memory.
constexpr size_t kLargeViewBytes = size_t{8} << 20;

// As std::popcount, which is a call unless the build names a processor that has the instruction.
size_t CountOnes(uint64_t bits) {
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

}  // namespace

size_t SparseRows::Block::PlaceOf(uint32_t slot) const {
  const uint32_t word = slot % kBlockSlots / 64;
  return rows_before[word] + CountOnes(bits[word] & ((uint64_t{1} << slot % 64) - 1));
}

SparseRows::SparseRows(size_t stride) : stride_(stride), arena_(kLargeViewBytes) {}

uint8_t* SparseRows::Find(uint32_t slot) const {
  if (slot / kBlockSlots >= blocks_.size()) return nullptr;
  const Block* block = blocks_[slot / kBlockSlots].get();
  if (block == nullptr || (block->bits[slot % kBlockSlots / 64] >> slot % 64 & 1) == 0)
    return nullptr;
  return block->rows[block->PlaceOf(slot)];
}

uint32_t SparseRows::Next(uint32_t slot) const {
  uint32_t word = slot % kBlockSlots / 64;
  uint64_t wanted = ~uint64_t{0} << slot % 64;
  for (size_t index = slot / kBlockSlots; index < blocks_.size(); ++index) {
    for (const Block* block = blocks_[index].get(); block != nullptr && word < kBlockWords;
         ++word, wanted = ~uint64_t{0}) {
      if (const uint64_t bits = block->bits[word] & wanted)
        return index * kBlockSlots + word * 64 + std::countr_zero(bits);
    }
    word = 0;
    wanted = ~uint64_t{0};
  }
  return kNoSlot;
}

size_t SparseRows::MemoryBytes() const {
  return row_bytes() + block_bytes_ + (blocks_.capacity() + spare_.capacity()) * sizeof(void*);
}

uint8_t* SparseRows::Add(uint32_t slot) {
  if (spare_.empty()) {
    // A table with few rows takes few more.
    const size_t count = std::max<size_t>(1, std::min(size_, kRowChunkBytes / stride_));
    uint8_t* chunk = arena_.Allocate(count * stride_);
    for (size_t i = count; i-- > 0;) spare_.push_back(chunk + i * stride_);
  }
  uint8_t* row = spare_.back();
  spare_.pop_back();
  std::memset(row, 0, stride_);

  if (slot / kBlockSlots >= blocks_.size()) blocks_.resize(slot / kBlockSlots + 1);
  std::unique_ptr<Block>& block = blocks_[slot / kBlockSlots];
  if (block) {
    block_bytes_ -= block->MemoryBytes();
  } else {
    block = std::make_unique<Block>();
  }
  block->rows.insert(block->rows.begin() + block->PlaceOf(slot), row);
  const uint32_t word = slot % kBlockSlots / 64;
  block->bits[word] |= uint64_t{1} << slot % 64;
  for (uint32_t i = 0; i < kBlockWords; ++i) block->rows_before[i] += i > word ? 1 : 0;
  block_bytes_ += block->MemoryBytes();
  ++size_;
  return row;
}

void SparseRows::Remove(uint32_t slot) {
  std::unique_ptr<Block>& block = blocks_[slot / kBlockSlots];
  block_bytes_ -= block->MemoryBytes();
  const auto place = block->rows.begin() + block->PlaceOf(slot);
  spare_.push_back(*place);
  block->rows.erase(place);
  --size_;
  if (block->rows.empty()) return block.reset();
  const uint32_t word = slot % kBlockSlots / 64;
  block->bits[word] &= ~(uint64_t{1} << slot % 64);
  for (uint32_t i = 0; i < kBlockWords; ++i) block->rows_before[i] -= i > word ? 1 : 0;
  if (4 * block->rows.size() < block->rows.capacity()) block->rows.shrink_to_fit();
  block_bytes_ += block->MemoryBytes();
}

}  // namespace mirrorbus::state
