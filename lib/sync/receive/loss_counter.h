// Counts the live frames that a replica never received, from the gaps in their numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "lib/sync/request.h"

namespace mirrorbus::sync {

class LossCounter {
 public:
  explicit LossCounter(uint64_t& lost) : lost_(lost) {}

  // Counting starts again after frame `last_frame`.
  void Restart(uint64_t last_frame) { last_frame_ = last_frame; }
  // The source has sent the frames up to `last_frame`, so any that has not arrived is lost.
  void OnSentUpTo(uint64_t last_frame) {
    if (switching_) return;
    const uint64_t counted = last_frame_.value_or(last_frame);
    last_frame_ = std::max(counted, last_frame);
    lost_ += *last_frame_ - counted;
  }
  void OnLiveFrame(uint64_t number) {
    if (number <= last_frame_.value_or(0)) return;
    OnSentUpTo(number - 1);
    last_frame_ = number;
  }

  // Frames will come by another path, with other numbers. Until the source answers on the new path
  // they may still come by the old one, so no gap is counted.
  void BeginSwitch() { switching_ = true; }
  void EndSwitch() {
    if (std::exchange(switching_, false)) last_frame_.reset();
  }
  // A broadcast frame's number is its commit. So the commits between the last such frame and the
  // next reply were lost too.
  void LeaveBroadcast(uint64_t epoch) {
    if (!switching_ && last_frame_) last_broadcast_ = Position{epoch, *last_frame_};
  }
  void OnReply(uint64_t epoch, uint64_t commit) {
    const std::optional<Position> last = std::exchange(last_broadcast_, std::nullopt);
    if (last && last->epoch == epoch && last->commit < commit) lost_ += commit - last->commit;
  }

 private:
  uint64_t& lost_;
  std::optional<uint64_t> last_frame_ = 0;  // Unknown just after a switch.
  std::optional<Position> last_broadcast_;
  bool switching_ = false;
};

}  // namespace mirrorbus::sync
