// The subscribers that a relay has yet to pass on to its upstream.
#pragma once

#include <optional>
#include <set>

#include "brokers/sessions/client_session.h"

namespace mirrorbus::broker {

// It holds each of a topic's subscriptions at most once. Newcomers have no state to show yet, so
// they go before those that are offered again.
class OfferQueue {
 public:
  bool empty() const { return newcomers_.empty() && again_.empty(); }
  void AddNewcomer(Seat::Key key) { newcomers_.insert(key); }
  void AddAgain(Seat::Key key) { again_.insert(key); }
  void Remove(Seat::Key key) {
    newcomers_.erase(key);
    again_.erase(key);
  }
  std::optional<Seat::Key> Take() {
    if (paused || empty()) return std::nullopt;
    std::set<Seat::Key>& from = newcomers_.empty() ? again_ : newcomers_;
    return from.extract(from.begin()).value();
  }

  bool paused = false;  // The home has asked for a rest.

 private:
  std::set<Seat::Key> newcomers_;
  std::set<Seat::Key> again_;
};

}  // namespace mirrorbus::broker
