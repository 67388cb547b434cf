// The subscribers that a relay has yet to pass on to its upstream.
#pragma once

#include <optional>
#include <set>

#include "brokers/common/channel_id.h"

namespace mirrorbus::broker {

// It holds each of a topic's subscriptions at most once. Newcomers have no state to show yet, so
// they go before those that are offered again.
class OfferQueue {
 public:
  bool empty() const { return newcomers_.empty() && again_.empty(); }
  void AddNewcomer(ChannelId id) { newcomers_.insert(id); }
  void AddAgain(ChannelId id) { again_.insert(id); }
  void Remove(ChannelId id) {
    newcomers_.erase(id);
    again_.erase(id);
  }
  std::optional<ChannelId> Take() {
    if (paused || empty()) return std::nullopt;
    std::set<ChannelId>& from = newcomers_.empty() ? again_ : newcomers_;
    return from.extract(from.begin()).value();
  }

  bool paused = false;  // The home has said that it takes no more offers for now.

 private:
  std::set<ChannelId> newcomers_;
  std::set<ChannelId> again_;
};

}  // namespace mirrorbus::broker
