// The unloaded topics that may hold nothing but records of clients, and when to load each to see
// whether it can go. It has at most one entry for each stored topic, and no clock.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "lib/wire/message.h"

namespace mirrorbus::broker {

class VacantTopics {
 public:
  // Visits are at least this far apart, so that loading takes a small share of the time.
  static constexpr auto kVisitInterval = std::chrono::seconds(1);

  struct Visit {
    std::string topic;
    wire::Time due;
    uint64_t epoch = 0;  // The topic's, when it was seen to be vacant. 0 if it was not seen.
  };

  // It leaves a visit that is planned already as it is.
  void Plan(const Visit& visit) {
    if (visits_.emplace(visit.topic, visit).second) by_time_.emplace(visit.due, visit.topic);
  }
  void Cancel(const std::string& topic) {
    if (const auto visit = visits_.extract(topic)) by_time_.erase({visit.mapped().due, topic});
  }
  wire::Time next() const {
    return by_time_.empty() ? wire::kNever : std::max(not_before_, by_time_.begin()->first);
  }
  std::optional<Visit> TakeDue(wire::Time now) {
    if (now < next()) return std::nullopt;
    Visit visit = visits_.at(by_time_.begin()->second);
    Cancel(visit.topic);
    not_before_ = now + kVisitInterval;
    return visit;
  }

 private:
  std::map<std::string, Visit> visits_;
  std::set<std::pair<wire::Time, std::string>> by_time_;
  wire::Time not_before_;
};

}  // namespace mirrorbus::broker
