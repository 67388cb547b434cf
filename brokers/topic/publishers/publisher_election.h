// Which publisher has a topic, and which wait for it.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "brokers/sessions/client_session.h"

namespace mirrorbus::broker {

struct Claim {
  Seat seat;
  uint64_t epoch = 0;
  fb::IfTaken if_taken = fb::IfTaken::Fail;
  uint64_t displaced = 0;
  Time give_up;  // If it fails when the topic is taken, it does so then.
  bool authority = false;
  bool claims_topic = false;  // For an application, so that the broker never hosts its maps.
  bool durable = false;
  bool maps = false;
  bool overwrite = false;
  bool admits = false;
  bool waited = false;   // It has been on standby.
  bool held = false;     // It has had the topic.
  bool delayed = false;  // It had to wait for a broker.
  bool served = false;   // The topic is under a prefix that an application serves.
  // With `held`: its state can still follow what the broker has.
  bool may_reclaim = false;
  Requester asker;
};

// A holder that was cut off, and not by its own doing, keeps the topic for `timeout`. All times are
// a ServingClock's.
class PublisherElection {
 public:
  // A claim waits this long to be refused, since the holder's connection may just have closed.
  static constexpr Duration kGrace = std::chrono::milliseconds(300);
  static constexpr Duration kProbeInterval = kGrace / 6;
  // Enough for a holder that polls to find a broker that has come back.
  static constexpr Duration kRedialTime = std::chrono::seconds(2);
  static constexpr size_t kMaxWaiting = 64;
  static constexpr size_t kRememberedEpochs = 64;

  enum class Refusal { kTaken, kSuperseded, kCrowded };
  struct Decisions {
    std::vector<std::pair<Seat, Refusal>> refused;
    std::optional<Seat> ousted;  // The holder, if it lost the topic.
    bool granted = false;        // There is a new holder, or the old one on a new channel.
    uint64_t displaced = 0;
  };

  // The topic may have a holder that this broker has yet to hear from.
  PublisherElection(Duration timeout, Time now) : timeout_(timeout), since_(now) {}

  const std::optional<Claim>& holder() const { return holder_; }
  const std::deque<Claim>& waiting() const { return waiting_; }
  // It is kept for a holder that has lost its session.
  bool reserved() const { return reserved_until_.has_value(); }
  bool awaits_holder() const { return reserved() || expected_since_; }
  bool empty() const { return !holder_ && waiting_.empty() && !awaits_holder(); }

  // Storage says that the topic had a holder, who has been able to return from `since` on.
  void ExpectHolder(Time since) { expected_since_ = since; }
  void StopAwaitingHolder();

  Decisions Add(const Claim& claim, Time now);
  // If that is the holder, the topic is kept for it for `keep`.
  Decisions Withdraw(Seat seat, Duration keep, Time now);
  std::deque<Claim> TakeWaiting() { return std::exchange(waiting_, {}); }
  Decisions OnTimer(Time now);
  Time Deadline(Time now) const;

 private:
  bool Outranks(const Claim& claim, Time now) const;
  // When the claim gets the topic, if that has no holder until then.
  Time TurnOf(const Claim& claim) const;
  void Grant(const Claim& claim, Decisions& decisions);

  Duration timeout_;
  Time since_;
  // No grant has gone to a claim that is sure to be the latest, so a former holder may yet come.
  bool provisional_ = true;
  std::optional<Time> expected_since_;
  std::optional<Time> reserved_until_;  // For `last_epoch_`.
  std::optional<Claim> holder_;
  std::deque<Claim> waiting_;
  uint64_t last_epoch_ = 0;
  std::deque<uint64_t> superseded_;
};

}  // namespace mirrorbus::broker
