// What a broker has learnt of its cluster since it last asked.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "brokers/topic/home.h"
#include "lib/wire/message.h"

namespace mirrorbus::cluster {

// The hub applies the fields in this order. Only the latest change to each topic is kept, so an
// update is bounded by the number of topics.
struct ClusterUpdate {
  std::optional<std::vector<std::string>> members;
  std::optional<std::vector<storage::Prefix>> prefixes;
  std::map<std::string, std::optional<storage::TopicRecord>> stored;
  std::map<std::string, broker::Home> homes;
  std::optional<wire::Time> lease_until;

  bool empty() const {
    return !members && !prefixes && stored.empty() && homes.empty() && !lease_until;
  }
};

}  // namespace mirrorbus::cluster
