// When a crowd's subscribers send their inputs. Real clients share no clock, so their turns are
// spread evenly over the tick.
#pragma once

#include "tests/bench/crowd/crowd.h"

namespace mirrorbus::bench {

class InputSchedule {
 public:
  explicit InputSchedule(const CrowdShape& shape)
      : subscribers_(shape.subscribers), gap_(shape.period / shape.subscribers) {}

  Clock::time_point due() const { return due_; }

  // Calls `send` with the index of each subscriber whose turn has come, once at the most.
  template <class Send>
  void SendDue(Send send) {
    const Clock::time_point now = Clock::now();
    for (size_t turns = 0; turns < subscribers_ && due_ <= now; ++turns, due_ += gap_) {
      send(next_);
      next_ = (next_ + 1) % subscribers_;
    }
  }

 private:
  size_t subscribers_;
  Clock::duration gap_;
  Clock::time_point due_ = Clock::now();
  size_t next_ = 0;
};

}  // namespace mirrorbus::bench
