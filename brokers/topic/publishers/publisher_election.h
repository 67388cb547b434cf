// Which publisher holds a topic, which ones wait for it, and when a standby gets it.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "brokers/topic/port/publisher_request.h"
#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::broker {

using wire::Time;

struct Candidate : PublisherRequest {
  bool served = false;       // The topic is under a prefix that an application serves.
  bool may_reclaim = false;  // If it is a former holder, its state can still follow the broker's.
  Time give_up;              // While it waits: when it is refused, unless it is a standby.
};

// A holder that was cut off, and not by its own doing, keeps the topic for up to `timeout`. All
// times are a ServingClock's.
class PublisherElection {
 public:
  // A candidate waits this long to be refused, since the holder's connection may just have closed.
  static constexpr Duration kGrace = std::chrono::milliseconds(300);
  static constexpr Duration kProbeInterval = kGrace / 6;
  // Enough for a holder that polls to find a broker that has come back.
  static constexpr Duration kRedialTime = std::chrono::seconds(2);
  static constexpr size_t kMaxWaiting = 64;
  static constexpr size_t kRememberedEpochs = 64;

  enum class HolderState {
    kVacant,
    kExpected,  // Storage says that the topic had a holder, which this broker has not heard from.
    kHeld,
    kReserved,  // For the last holder, which has lost its session.
  };
  enum class Rejection {
    kTaken,
    kSuperseded,
    kTooManyWaiting,
    // The same publisher has asked on two channels, one of them through a relay. A relay may speak
    // late, so the earlier channel may be the live one: its client is to ask again.
    kAskAgain,
  };
  struct Decisions {
    std::vector<std::pair<ChannelId, Rejection>> rejected;
    std::optional<ChannelId> ousted;  // The holder, if it lost the topic.
    bool granted = false;             // There is a new holder, or the old one on a new channel.
    uint64_t displaced = 0;           // With `granted`: the epoch of the holder before.
  };

  PublisherElection(Duration timeout, Time now) : timeout_(timeout), started_(now) {}

  HolderState state() const { return state_; }
  const std::optional<Candidate>& holder() const { return holder_; }
  const std::deque<Candidate>& waiting() const { return waiting_; }
  bool awaits_holder() const {
    return state_ == HolderState::kExpected || state_ == HolderState::kReserved;
  }
  bool empty() const { return state_ == HolderState::kVacant && waiting_.empty(); }

  // Call it first, if at all. The expected holder has been able to return from `since` on.
  void ExpectHolder(Time since) { Await(HolderState::kExpected, since + timeout_); }
  void StopAwaitingHolder();

  Decisions Add(const Candidate& candidate, Time now);
  // If that is the holder's channel, the topic is reserved for it for `keep`.
  Decisions Withdraw(ChannelId id, Duration keep, Time now);
  Decisions OnTimer(Time now);
  Time Deadline(Time now) const;

 private:
  // Whether the candidate takes the topic from its holder, present or awaited.
  bool Outranks(const Candidate& candidate, Time now) const;
  // When the candidate gets the topic, if that has no holder until then.
  Time TurnOf(const Candidate& candidate) const;
  void Grant(const Candidate& candidate, Decisions& decisions);
  void Await(HolderState state, Time until);
  void CheckInvariants() const;

  const Duration timeout_;
  const Time started_;
  HolderState state_ = HolderState::kVacant;
  Time awaited_until_;  // In kExpected and kReserved.
  // No holder so far was sure to be the latest publisher, so a former holder may yet return.
  bool provisional_ = true;
  std::optional<Candidate> holder_;
  std::deque<Candidate> waiting_;
  uint64_t last_epoch_ = 0;  // Of the present holder, or else the last.
  std::deque<uint64_t> superseded_;
};

}  // namespace mirrorbus::broker
