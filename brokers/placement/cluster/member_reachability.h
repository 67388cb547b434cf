// The brokers of a cluster, and which of them this one cannot reach. It has no socket or clock.
#pragma once

#include <chrono>
#include <map>
#include <string>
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
  void Set(std::vector<std::string> endpoints, wire::Time now);
  void OnSession(const std::string& endpoint, wire::Time last_heard);
  void OnNoSession(const std::string& endpoint);
  // All get kPatience afresh, since their silence so far may have been this broker's own fault.
  void RestartPatience(wire::Time now);

  // Brings unreachable() up to date. True if that has changed, and at least every kReviewInterval.
  bool Review(wire::Time now);
  wire::Time Deadline() const;

  // Both include this broker, which connects to itself as to any other.
  const std::vector<std::string>& endpoints() const { return endpoints_; }
  const std::vector<std::string>& unreachable() const { return unreachable_; }
  // Whether `own`, this broker's endpoint, is what is cut off: it is unreachable, or most are.
  bool IsCutOff(const std::string& own) const;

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
