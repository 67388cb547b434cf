// The brokers of a cluster, and which of them this one cannot reach. It has no socket or clock.
#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::broker {

// A member is unreachable while this broker has no session with it, and has heard nothing in one
// for kPatience. So one that answers only to refuse is unreachable too.
class MemberReachability {
 public:
  static constexpr Duration kPatience = std::chrono::seconds(2);
  static constexpr Duration kReviewInterval = std::chrono::seconds(1);

  // Members that are new get kPatience to answer.
  void Set(std::vector<std::string> endpoints, wire::Time now) {
    endpoints_ = std::move(endpoints);
    std::erase_if(contacts_, [this](const auto& contact) {
      return std::ranges::count(endpoints_, contact.first) == 0;
    });
    for (const std::string& endpoint : endpoints_) contacts_.try_emplace(endpoint, Contact{now});
    next_review_ = now;
  }

  void OnSession(const std::string& endpoint, wire::Time last_heard) {
    Contact& contact = contacts_.at(endpoint);
    contact.silent_since = std::max(contact.silent_since, last_heard);
    contact.has_session = true;
  }
  void OnNoSession(const std::string& endpoint) { contacts_.at(endpoint).has_session = false; }

  // All get kPatience afresh, since their silence so far may have been this broker's own fault.
  void RestartPatience(wire::Time now) {
    for (auto& [endpoint, contact] : contacts_) contact.silent_since = now;
  }

  // Brings unreachable() up to date. True if that has changed, and at least every kReviewInterval.
  bool Review(wire::Time now) {
    bool due = now >= next_review_;
    for (auto& [endpoint, contact] : contacts_) {
      const bool unreachable = !contact.has_session && now - contact.silent_since >= kPatience;
      due |= std::exchange(contact.unreachable, unreachable) != unreachable;
    }
    if (!due) return false;
    next_review_ = now + kReviewInterval;
    unreachable_.clear();
    for (const auto& [endpoint, contact] : contacts_) {
      if (contact.unreachable) unreachable_.push_back(endpoint);
    }
    return true;
  }

  wire::Time Deadline() const {
    wire::Time due = next_review_;
    for (const auto& [endpoint, contact] : contacts_) {
      if (!contact.has_session && !contact.unreachable)
        due = std::min(due, contact.silent_since + kPatience);
    }
    return due;
  }

  // Both include this broker, which connects to itself as to any other.
  const std::vector<std::string>& endpoints() const { return endpoints_; }
  const std::vector<std::string>& unreachable() const { return unreachable_; }
  // Whether `own`, this broker's endpoint, is what is cut off: it is unreachable, or most are.
  bool IsCutOff(const std::string& own) const {
    return std::ranges::count(unreachable_, own) != 0 ||
           2 * unreachable_.size() > endpoints_.size();
  }

 private:
  struct Contact {
    wire::Time silent_since;
    bool has_session = false;
    bool unreachable = false;
  };

  std::vector<std::string> endpoints_;
  std::map<std::string, Contact> contacts_;
  std::vector<std::string> unreachable_;
  wire::Time next_review_ = wire::kNever;
};

}  // namespace mirrorbus::broker
