// Zeroed memory for rows, which lasts as long as the arena.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace mirrorbus::state {

// A commit touches rows all over a table, so a large one asks for huge pages: on ordinary pages,
// missing address translations costs about as much as the work itself.
class RowArena {
 public:
  // Up to `large_bytes`, it takes only what it uses.
  explicit RowArena(size_t large_bytes = size_t{128} << 10) : large_bytes_(large_bytes) {}

  uint8_t* Allocate(size_t bytes);
  size_t used() const { return used_; }

 private:
  struct Free {
    void operator()(uint8_t* memory) const;
    size_t mapped_bytes;  // 0 for memory from the heap.
  };
  size_t large_bytes_;
  std::vector<std::unique_ptr<uint8_t, Free>> blocks_;
  uint8_t* next_ = nullptr;
  size_t left_ = 0;
  size_t used_ = 0;
};

}  // namespace mirrorbus::state
