// Which publisher has a topic, and which wait for it.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "brokers/peer.h"

namespace mirrorbus::broker {

struct Claim {
  Seat seat;
  uint64_t epoch = 0;
  fb::IfTaken if_taken = fb::IfTaken::Fail;
  uint64_t displaced = 0;
  Time not_before;  // It gets the topic no sooner.
  Time give_up;     // If it fails when the topic is taken, it does so then.
  bool authority = false;
  bool claims_topic = false;  // For an application, so that the broker never hosts its maps.
  bool durable = false;
  bool maps = false;
  bool overwrite = false;
  bool admits = false;
  bool waited = false;
  Asker asker;
};

class Claims {
 public:
  // A claim waits this long to be refused, since the holder's connection may just have closed.
  static constexpr Duration kGrace = std::chrono::milliseconds(300);
  static constexpr Duration kProbeInterval = kGrace / 6;
  static constexpr size_t kMaxWaiting = 64;
  static constexpr size_t kRememberedEpochs = 64;

  enum class Refusal { kTaken, kSuperseded, kCrowded };
  struct Decisions {
    std::vector<std::pair<Seat, Refusal>> refused;
    std::optional<Seat> ousted;  // The holder, if it lost the topic.
    bool granted = false;        // There is a new holder, or the old one on a new channel.
    uint64_t displaced = 0;
  };

  const std::optional<Claim>& holder() const { return holder_; }
  const std::deque<Claim>& waiting() const { return waiting_; }
  bool empty() const { return !holder_ && waiting_.empty(); }

  Decisions Add(const Claim& claim, Time now);
  Decisions Withdraw(Seat seat, Time now);
  std::deque<Claim> TakeWaiting() { return std::exchange(waiting_, {}); }
  Decisions OnTimer(Time now);
  Time Deadline(Time now) const;

 private:
  void Grant(const Claim& claim, Decisions& decisions);

  std::optional<Claim> holder_;
  std::deque<Claim> waiting_;
  uint64_t last_epoch_ = 0;
  std::deque<uint64_t> superseded_;
};

}  // namespace mirrorbus::broker
