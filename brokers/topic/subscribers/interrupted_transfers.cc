#include "brokers/topic/subscribers/interrupted_transfers.h"

#include <algorithm>

namespace mirrorbus::broker {

bool InterruptedTransfers::Transfer::Suits(const Subscription& subscription) const {
  const ViewRequest& then = view.request;
  const ViewRequest& now = subscription.request;
  return user == subscription.user() && then.client == now.client &&
         then.everything == now.everything && then.stream == now.stream &&
         then.view.has_value() == now.view.has_value();
}

void InterruptedTransfers::Add(Transfer transfer) {
  for (; transfers_.size() >= kMaxTransfers || bytes_ > kMaxBytes; ++dropped_)
    Take(transfers_.front().ticket);
  bytes_ += transfer.frames.bytes();
  transfers_.push_back(std::move(transfer));
}

std::optional<InterruptedTransfers::Transfer> InterruptedTransfers::Take(uint64_t ticket) {
  const auto found = std::ranges::find(transfers_, ticket, &Transfer::ticket);
  if (found == transfers_.end()) return std::nullopt;
  Transfer transfer = std::move(*found);
  transfers_.erase(found);
  bytes_ -= transfer.frames.bytes();
  return transfer;
}

void InterruptedTransfers::ForgetSteps() {
  for (Transfer& transfer : transfers_) transfer.view.steps.clear();
}

void InterruptedTransfers::Expire(Time now) {
  while (!transfers_.empty() && transfers_.front().expiry <= now) Take(transfers_.front().ticket);
}

}  // namespace mirrorbus::broker
