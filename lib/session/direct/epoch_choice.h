// With no broker to decide, which of a topic's publishers a subscriber follows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>

#include "lib/sync/timing.h"

namespace mirrorbus::client {

// A subscriber stays with a publisher until that one falls silent. Of two that are both alive, it
// refuses one that it has left before, or else the younger. An epoch's high bits are its starting
// time.
class EpochChoice {
 public:
  explicit EpochChoice(Duration heartbeat) : heartbeat_(heartbeat) {}

  uint64_t epoch() const { return epoch_; }
  wire::Time last_heard() const { return last_heard_; }

  struct Verdict {
    uint64_t winner = 0;
    uint64_t loser = 0;
  };
  // Notes a message of this epoch. Gives a verdict while two publishers seem to be alive.
  std::optional<Verdict> Hear(uint64_t epoch, wire::Time now) {
    const Duration silence = 5 * heartbeat_ / 2;
    if (epoch != epoch_ && (last_heard_ == wire::Time() || now - last_heard_ > silence)) {
      std::erase(left_, epoch);
      if (epoch_ != 0) left_.push_back(epoch_);
      if (left_.size() > kRememberedEpochs) left_.pop_front();
      epoch_ = epoch;
      rival_ = 0;
    }
    if (epoch == epoch_) {
      last_heard_ = now;
      return std::nullopt;
    }
    if (epoch != rival_ || now - rival_last_heard_ > silence) rival_first_heard_ = now;
    rival_ = epoch;
    rival_last_heard_ = now;
    // Both must have been heard well after the rival appeared, since a dead publisher's late
    // messages prove nothing. A subscriber that saw one superseded decides sooner than a newcomer,
    // which might refuse the other.
    const Duration overlap = last_heard_ - rival_first_heard_;
    const bool superseded = std::find(left_.begin(), left_.end(), epoch) != left_.end();
    if (overlap <= (superseded ? heartbeat_ / 2 : 3 * heartbeat_)) return std::nullopt;
    return superseded || epoch > epoch_ ? Verdict{epoch_, epoch} : Verdict{epoch, epoch_};
  }

  // The connection closed, so a successor need not wait for silence.
  void Lose() { last_heard_ = {}; }

 private:
  static constexpr size_t kRememberedEpochs = 16;

  Duration heartbeat_;
  uint64_t epoch_ = 0;
  wire::Time last_heard_;
  uint64_t rival_ = 0;
  wire::Time rival_first_heard_;
  wire::Time rival_last_heard_;
  std::deque<uint64_t> left_;
};

}  // namespace mirrorbus::client
