// What a topic remembers of subscribers that were cut off in the middle of a transfer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <optional>

#include "brokers/topic/subscribers/subscription.h"
#include "lib/sync/send/kept_frames.h"

namespace mirrorbus::broker {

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
    wire::Time expiry;

    // Whether the subscription may see just what the interrupted one did.
    bool Suits(const Subscription& subscription) const {
      const ViewRequest& then = view.request;
      const ViewRequest& now = subscription.request;
      return user == subscription.user() && then.client == now.client &&
             then.everything == now.everything && then.stream == now.stream &&
             then.view.has_value() == now.view.has_value();
    }
  };

  bool empty() const { return transfers_.empty(); }
  uint64_t dropped() const { return dropped_; }

  void Add(Transfer transfer) {
    for (; transfers_.size() >= kMaxTransfers || bytes_ > kMaxBytes; ++dropped_)
      Take(transfers_.front().ticket);
    bytes_ += transfer.frames.bytes();
    transfers_.push_back(std::move(transfer));
  }
  std::optional<Transfer> Take(uint64_t ticket) {
    const auto found = std::ranges::find(transfers_, ticket, &Transfer::ticket);
    if (found == transfers_.end()) return std::nullopt;
    Transfer transfer = std::move(*found);
    transfers_.erase(found);
    bytes_ -= transfer.frames.bytes();
    return transfer;
  }
  // The topic's history has started afresh.
  void ForgetSteps() {
    for (Transfer& transfer : transfers_) transfer.view.steps.clear();
  }
  void Expire(wire::Time now) {
    while (!transfers_.empty() && transfers_.front().expiry <= now) Take(transfers_.front().ticket);
  }

 private:
  std::list<Transfer> transfers_;  // The oldest first.
  size_t bytes_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace mirrorbus::broker
