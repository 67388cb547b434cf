// How long the next batch of writes waits for more writers before it goes to storage.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <utility>

#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::broker {

// A *looping* client writes again as soon as its writes are confirmed. A batch that left without
// such clients would split them into groups that take turns, and each group's batch costs a sync,
// and a frame to every subscriber. So it waits for them, briefly. A lone writer never waits, and
// nobody waits for a client that writes now and then.
class GroupCommitTimer {
 public:
  // The wait follows the time that the looping clients need to hear of a batch and write again. It
  // ends sooner if none of them has written for half of it.
  static constexpr Duration kWaitPerWriter = std::chrono::microseconds(150);
  static constexpr Duration kWaitPerWrite = std::chrono::microseconds(6);
  static constexpr Duration kShortestWait = std::chrono::milliseconds(3);
  static constexpr Duration kLongestWait = std::chrono::milliseconds(20);
  // With this many writes a sync and a frame cost little each, and waiting only idles a core.
  static constexpr int64_t kEnoughWrites = 8192;

  // What the timer knows of one client. The client's session holds it.
  struct WriterHistory {
    uint64_t batch = 0;    // The last that it wrote in, or 0.
    bool looping = false;  // It joined that batch within kLongestWait of the end of its former one.
  };

  void OnWrite(WriterHistory& writer, size_t writes, wire::Time now) {
    next_.writes += static_cast<int64_t>(writes);
    if (writer.batch == next_batch_) return;
    if (writer.looping && writer.batch + 1 == next_batch_) --awaited_;
    const bool looping = writer.batch != 0 && next_batch_ - writer.batch <= finished_.size() &&
                         now - kLongestWait <= FinishOf(writer.batch);
    writer = {next_batch_, looping};
    if (!looping) return;
    ++next_.looping;
    last_event_ = now;
  }
  void OnStarted() {
    awaited_ = next_.looping;
    last_writes_ = std::exchange(next_, {}).writes;
    FinishOf(next_batch_++) = wire::kNever;
  }
  void OnFinished(wire::Time now) { FinishOf(next_batch_ - 1) = last_finish_ = last_event_ = now; }

  wire::Time due() const {
    if (awaited_ == 0 || next_.writes == 0 || next_.writes >= kEnoughWrites) return {};
    const Duration wait = std::clamp<Duration>(
        kWaitPerWriter * (awaited_ + next_.looping) + kWaitPerWrite * last_writes_, kShortestWait,
        kLongestWait);
    return std::min(last_event_ + wait / 2, last_finish_ + wait);
  }

 private:
  struct BatchCounts {
    int64_t writes = 0;
    int64_t looping = 0;
  };
  wire::Time& FinishOf(uint64_t batch) { return finished_[batch % finished_.size()]; }

  uint64_t next_batch_ = 1;
  BatchCounts next_;
  int64_t awaited_ = 0;  // The looping writers of the last batch that are not yet in the next.
  int64_t last_writes_ = 0;
  std::array<wire::Time, 16> finished_;  // Of the last batches; kNever for one that is running.
  wire::Time last_finish_;
  wire::Time last_event_;
};

}  // namespace mirrorbus::broker
