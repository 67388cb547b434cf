// What a topic remembers of subscribers that were cut off in the middle of a transfer.
#pragma once

#include <cstdint>
#include <list>
#include <optional>

#include "brokers/topic/subscribers/subscription.h"
#include "lib/sync/send/kept_frames.h"

namespace mirrorbus::broker {

using wire::Time;

// Each is kept for sync::kTransferLife. Past either limit the oldest goes, and its subscriber then
// fetches again whatever it cannot verify.
class InterruptedTransfers {
 public:
  static constexpr size_t kMaxTransfers = 1024;
  static constexpr size_t kMaxBytes = size_t{256} << 20;  // Beside the newest.

  struct Transfer {
    uint64_t ticket = 0;
    std::string user;
    SubscriberView::Memory view;
    sync::KeptFrames frames;
    Time expiry;

    // Whether the subscription may see just what the interrupted one did.
    bool Suits(const Subscription& subscription) const;
  };

  bool empty() const { return transfers_.empty(); }
  uint64_t dropped() const { return dropped_; }

  void Add(Transfer transfer);
  std::optional<Transfer> Take(uint64_t ticket);
  // The topic's history has started afresh.
  void ForgetSteps();
  void Expire(Time now);

 private:
  std::list<Transfer> transfers_;  // The oldest first.
  size_t bytes_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace mirrorbus::broker
