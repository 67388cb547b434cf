// What a broker has learnt of its cluster since it last asked.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "brokers/common/home.h"
#include "lib/wire/message.h"

namespace mirrorbus::cluster {

// To be taken in this order. It has only the last word on each topic, so it never queues up.
struct ClusterUpdate {
  std::optional<std::vector<std::string>> members;
  std::optional<std::vector<storage::Prefix>> prefixes;
  std::map<std::string, std::optional<storage::Record>> stored;
  std::map<std::string, broker::Home> homes;
  std::optional<wire::Time> lease_until;

  bool empty() const {
    return !members && !prefixes && stored.empty() && homes.empty() && !lease_until;
  }
};

}  // namespace mirrorbus::cluster
