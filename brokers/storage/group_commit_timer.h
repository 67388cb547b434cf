// How long the next batch of writes waits for more writers before it goes to storage.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::broker {

// Clients whose writes were just confirmed tend to write again at once. A batch that left without
// them would split the writers into groups that take turns, and each group's batch costs a sync,
// and a frame to every subscriber. So it waits for them, briefly. A lone writer never waits.
class GroupCommitTimer {
 public:
  // The wait follows the size of the last batch, as does the time that its writers need. It ends
  // sooner if none has written for a quarter of it.
  static constexpr Duration kWaitPerWrite = std::chrono::microseconds(12);
  static constexpr Duration kShortestWait = std::chrono::milliseconds(4);
  static constexpr Duration kLongestWait = std::chrono::milliseconds(20);
  // With this many writes a sync and a frame cost little each, and waiting only idles a core.
  static constexpr int64_t kEnoughWrites = 8192;

  // `last_batch` is the number of the last batch that this client wrote in, or 0.
  void OnWrite(uint64_t& last_batch, size_t writes, wire::Time now) {
    writes_ += static_cast<int64_t>(writes);
    const uint64_t before = std::exchange(last_batch, next_batch_);
    if (before == next_batch_) return;
    ++writers_;
    if (before + 1 == next_batch_ && awaited_ != 0) --awaited_;
    last_event_ = now;
  }
  void OnStarted() {
    ++next_batch_;
    wait_ = std::clamp<Duration>(kWaitPerWrite * std::exchange(writes_, 0), kShortestWait,
                                 kLongestWait);
    awaited_ = std::exchange(writers_, 0);
  }
  void OnFinished(wire::Time now) { finished_ = last_event_ = now; }

  wire::Time due() const {
    if (awaited_ == 0 || writers_ == 0 || writes_ >= kEnoughWrites) return {};
    return std::min(last_event_ + wait_ / 4, finished_ + wait_);
  }

 private:
  uint64_t next_batch_ = 2;
  size_t writers_ = 0;  // In the next batch.
  size_t awaited_ = 0;  // The writers of the last batch that are not yet in the next.
  int64_t writes_ = 0;
  Duration wait_ = kShortestWait;
  wire::Time last_event_;
  wire::Time finished_;
};

}  // namespace mirrorbus::broker
