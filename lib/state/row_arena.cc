#include "lib/state/row_arena.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

namespace mirrorbus::state {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
// A smaller table takes only what it uses.
constexpr size_t kLargeTableBytes = size_t{128} << 10;

}  // namespace

uint8_t* RowArena::Allocate(size_t bytes) {
  if (bytes > left_) {
    const size_t unit = used_ < kLargeTableBytes ? kCacheLine : kHugePage;
    const size_t size = (bytes + unit - 1) / unit * unit;
    auto* block = static_cast<uint8_t*>(std::aligned_alloc(unit, size));
    if (block == nullptr) throw std::bad_alloc();
    blocks_.emplace_back(block);
    if (unit == kHugePage) madvise(block, size, MADV_HUGEPAGE);  // Only advice.
    next_ = block;
    left_ = size;
  }
  used_ += bytes;
  left_ -= bytes;
  next_ += bytes;
  return static_cast<uint8_t*>(std::memset(next_ - bytes, 0, bytes));
}

}  // namespace mirrorbus::state
