// With no broker to decide, which of a topic's publishers a subscriber follows.
#pragma once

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
  std::optional<Verdict> Hear(uint64_t epoch, wire::Time now);
  // The connection closed, so a successor need not wait for silence.
  void Lose() { last_heard_ = {}; }

 private:
  Duration heartbeat_;
  uint64_t epoch_ = 0;
  wire::Time last_heard_;
  uint64_t rival_ = 0;
  wire::Time rival_first_heard_;
  wire::Time rival_last_heard_;
  std::deque<uint64_t> left_;
};

}  // namespace mirrorbus::client
