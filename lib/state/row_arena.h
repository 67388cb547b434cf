// Zeroed memory for a table's rows, which lasts as long as the table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace mirrorbus::state {

// A commit touches rows all over a table, so a large one asks for huge pages: on ordinary pages,
// missing address translations costs about as much as the work itself.
class RowArena {
 public:
  uint8_t* Allocate(size_t bytes);
  size_t used() const { return used_; }

 private:
  struct Free {
    void operator()(uint8_t* memory) const { std::free(memory); }
  };
  std::vector<std::unique_ptr<uint8_t, Free>> blocks_;
  uint8_t* next_ = nullptr;
  size_t left_ = 0;
  size_t used_ = 0;
};

}  // namespace mirrorbus::state
