// A relay is the home of no topic: every topic and every request goes to its upstream.
#pragma once

#include <string>

#include "brokers/placement/placement.h"
#include "brokers/placement/uplink_pool.h"

namespace mirrorbus::broker {

class RelayPlacement final : public Placement {
 public:
  // A relay with no upstream advises its clients to go elsewhere: not for a mere reconnection, and
  // not so often that they do nothing but move while the root is down.
  static constexpr Duration kFirstAdvice = std::chrono::seconds(3);
  static constexpr Duration kAdviceInterval = std::chrono::seconds(10);

  RelayPlacement(const std::string& endpoints, UplinkPool& uplinks, Time now)
      : endpoints_(endpoints), upstream_(uplinks.To(endpoints, now)) {}

  Home Locate(const std::string& /*topic*/) override { return {HomeKind::kAway, endpoints_}; }
  Scope ScopeOf(bool /*local*/) const override { return Scope::kUpstream; }
  // A direct publisher has no directory, so its relay lists the topics that it holds.
  Scope ScopeOfListing(bool /*local*/) const override {
    return upstream_.direct() != nullptr ? Scope::kThisBroker : Scope::kUpstream;
  }
  bool RemovesTopic(const Removal& /*removal*/) const override { return true; }
  std::span<const std::string> brokers() const override { return {&endpoints_, 1}; }
  absl::Status health() const override { return upstream_.health(); }

  Action OnTimer(Time now) override {
    if (upstream_.up()) {
      next_advice_ = wire::kNever;
    } else if (next_advice_ == wire::kNever) {
      next_advice_ = now + kFirstAdvice;
    }
    if (now < next_advice_) return Action::kNone;
    next_advice_ = now + kAdviceInterval;
    return Action::kTurnClientsAway;
  }

 private:
  const std::string endpoints_;
  const Uplink& upstream_;
  Time next_advice_ = wire::kNever;
};

}  // namespace mirrorbus::broker
