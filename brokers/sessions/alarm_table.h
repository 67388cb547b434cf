// When each session is next to be woken.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "lib/wire/message.h"

namespace mirrorbus::broker {

// A busy session moves its alarm at each frame and each ack, and seldom reaches it. So moving one
// takes only a few stores, and the table is searched when the earliest may be due.
class AlarmTable {
 public:
  wire::Time At(uint32_t slot) const { return slot < times_.size() ? times_[slot] : wire::kNever; }
  // No alarm is due before this. It can be early, if an alarm was put off.
  wire::Time next() const { return next_; }

  void Set(uint32_t slot, wire::Time time) {
    if (slot >= times_.size()) {
      earliest_.resize(slot / kBlockSlots + 1, wire::kNever);
      times_.resize(earliest_.size() * kBlockSlots, wire::kNever);
    }
    times_[slot] = time;
    earliest_[slot / kBlockSlots] = std::min(earliest_[slot / kBlockSlots], time);
    next_ = std::min(next_, time);
  }

  // Clears the alarms that are due, and gives their slots in order.
  std::vector<uint32_t> TakeDue(wire::Time now) {
    std::vector<uint32_t> due;
    if (now < next_) return due;
    next_ = wire::kNever;
    for (uint32_t block = 0; block < earliest_.size(); ++block) {
      if (earliest_[block] <= now) earliest_[block] = TakeDueIn(block, now, due);
      next_ = std::min(next_, earliest_[block]);
    }
    return due;
  }

 private:
  static constexpr uint32_t kBlockSlots = 64;

  // Returns the earliest alarm that is left in the block.
  wire::Time TakeDueIn(uint32_t block, wire::Time now, std::vector<uint32_t>& due) {
    wire::Time earliest = wire::kNever;
    for (uint32_t slot = block * kBlockSlots; slot < (block + 1) * kBlockSlots; ++slot) {
      if (times_[slot] <= now) {
        due.push_back(slot);
        times_[slot] = wire::kNever;
      }
      earliest = std::min(earliest, times_[slot]);
    }
    return earliest;
  }

  std::vector<wire::Time> times_;     // By slot.
  std::vector<wire::Time> earliest_;  // For each block of slots, as `next_` is for all.
  wire::Time next_ = wire::kNever;
};

}  // namespace mirrorbus::broker
