#include "lib/state/row_arena.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <new>

namespace mirrorbus::state {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;

uint8_t* AllocateZeros(size_t size) {
  void* block = std::aligned_alloc(kCacheLine, size);
  if (block == nullptr) throw std::bad_alloc();
  return static_cast<uint8_t*>(std::memset(block, 0, size));
}

// The kernel has zeroed this memory, and gets it back when the arena goes.
uint8_t* MapHugePages(size_t size) {
  void* mapped =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  // Mappings are placed downwards, so the upper end can join the mapping before.
  const size_t tail = reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  uint8_t* block = static_cast<uint8_t*>(mapped) + kHugePage - tail;
  munmap(mapped, kHugePage - tail);
  if (tail != 0) munmap(block + size, tail);
  madvise(block, size, MADV_HUGEPAGE);  // Only advice.
  return block;
}

}  // namespace

void RowArena::Free::operator()(uint8_t* memory) const {
  if (mapped_bytes != 0) {
    munmap(memory, mapped_bytes);
  } else {
    std::free(memory);
  }
}

uint8_t* RowArena::Allocate(size_t bytes) {
  if (bytes > left_) {
    const bool large = used_ >= large_bytes_;
    const size_t unit = large ? kHugePage : kCacheLine;
    const size_t size = (bytes + unit - 1) / unit * unit;
    next_ = large ? MapHugePages(size) : AllocateZeros(size);
    blocks_.emplace_back(next_, Free{large ? size : 0});
    left_ = size;
  }
  used_ += bytes;
  left_ -= bytes;
  next_ += bytes;
  return next_ - bytes;
}

}  // namespace mirrorbus::state
