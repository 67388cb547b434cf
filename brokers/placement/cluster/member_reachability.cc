#include "brokers/placement/cluster/member_reachability.h"

#include <algorithm>
#include <utility>

namespace mirrorbus::broker {

void MemberReachability::Set(std::vector<std::string> endpoints, wire::Time now) {
  endpoints_ = std::move(endpoints);
  std::erase_if(contacts_, [this](const auto& contact) {
    return std::ranges::count(endpoints_, contact.first) == 0;
  });
  for (const std::string& endpoint : endpoints_) contacts_.try_emplace(endpoint, Contact{now});
  next_review_ = now;
}

void MemberReachability::OnSession(const std::string& endpoint, wire::Time last_heard) {
  Contact& contact = contacts_.at(endpoint);
  contact.silent_since = std::max(contact.silent_since, last_heard);
  contact.has_session = true;
}

void MemberReachability::OnNoSession(const std::string& endpoint) {
  contacts_.at(endpoint).has_session = false;
}

void MemberReachability::RestartPatience(wire::Time now) {
  for (auto& [endpoint, contact] : contacts_) contact.silent_since = now;
}

bool MemberReachability::Review(wire::Time now) {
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

wire::Time MemberReachability::Deadline() const {
  wire::Time due = next_review_;
  for (const auto& [endpoint, contact] : contacts_) {
    if (!contact.has_session && !contact.unreachable)
      due = std::min(due, contact.silent_since + kPatience);
  }
  return due;
}

bool MemberReachability::IsCutOff(const std::string& own) const {
  return std::ranges::count(unreachable_, own) != 0 || 2 * unreachable_.size() > endpoints_.size();
}

}  // namespace mirrorbus::broker
