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

// A *looping* client writes again as soon as its writes are confirmed. Batches that never waited
// would split such clients into many groups that take turns, each at the cost of a sync. So a batch
// waits for them, briefly: for all of them or, if they take longer to come back than storage takes,
// for half, so that one half is stored while the other is answered. A lone writer never waits, and
// nobody waits for a client that writes now and then.
class GroupCommitTimer {
 public:
  // The wait allows for the time that the looping clients need to hear of a batch and write again.
  // It ends sooner if none of them has written for half of it.
  static constexpr Duration kWaitPerWriter = std::chrono::microseconds(150);
  static constexpr Duration kWaitPerWrite = std::chrono::microseconds(6);
  static constexpr Duration kShortestWait = std::chrono::milliseconds(3);
  static constexpr Duration kLongestWait = std::chrono::milliseconds(20);
  // With this many writes a sync and a frame cost little each, and waiting only idles a core.
  static constexpr int64_t kEnoughWrites = 8192;
  // Fewer looping clients than this are never split in halves.
  static constexpr int64_t kLeastToSplit = 16;

  // What the timer knows of one client. The client's session holds it.
  struct WriterHistory {
    uint64_t batch = 0;    // The last that it wrote in, or 0.
    bool looping = false;  // It joined that batch within kLongestWait of the end of its former one.
  };

  void OnWrite(WriterHistory& writer, size_t writes, wire::Time now) {
    next_.writes += static_cast<int64_t>(writes);
    if (writer.batch == next_number_) return;
    bool looping = false;
    if (writer.batch != 0 && next_number_ - writer.batch <= recent_.size()) {
      BatchCounts& former = recent_[writer.batch % recent_.size()];
      former.looping -= writer.looping ? 1 : 0;
      looping = now - kLongestWait <= former.finished;
    }
    writer = {next_number_, looping};
    if (!looping) return;
    ++next_.looping;
    last_event_ = now;
  }
  void OnStarted(wire::Time now) {
    recent_[next_number_++ % recent_.size()] = std::exchange(next_, {});
    started_ = now;
  }
  void OnFinished(wire::Time now) {
    recent_[(next_number_ - 1) % recent_.size()].finished = last_event_ = now;
    storage_time_ += (now - started_ - storage_time_) / 8;
  }

  wire::Time due() const {
    if (next_.writes == 0 || next_.writes >= kEnoughWrites) return {};
    const BatchCounts& last = recent_[(next_number_ - 1) % recent_.size()];
    if (last.finished == wire::kNever) return {};
    int64_t away = 0;
    for (const BatchCounts& batch : recent_) {
      if (batch.finished >= last.finished - kLongestWait) away += batch.looping;
    }
    const int64_t crowd = away + next_.looping;
    const Duration wait = std::clamp<Duration>(kWaitPerWriter * crowd + kWaitPerWrite * last.writes,
                                               kShortestWait, kLongestWait);
    // The wait is about twice what the clients need.
    const bool split = crowd >= kLeastToSplit && storage_time_ < wait / 2;
    if (split ? next_.looping >= away : last.looping == 0) return {};
    return std::min(last_event_ + wait / 2, last.finished + wait);
  }

 private:
  struct BatchCounts {
    int64_t writes = 0;
    int64_t looping = 0;  // Its looping writers, less those that are in a later batch.
    wire::Time finished = wire::kNever;
  };

  uint64_t next_number_ = 1;
  BatchCounts next_;
  std::array<BatchCounts, 8> recent_;  // By their numbers.
  wire::Time started_;
  wire::Time last_event_;
  Duration storage_time_{};  // A moving average.
};

}  // namespace mirrorbus::broker
