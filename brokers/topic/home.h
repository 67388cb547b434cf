// Where a topic lives: what a cluster tells a hub, and what the hub asks of it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "brokers/storage/database.h"

namespace mirrorbus::broker {

enum class HomeKind { kUnknown, kHere, kAway };

struct Home {
  HomeKind kind = HomeKind::kUnknown;
  std::string endpoint;  // If it is away.
  // If it is here: a number that no other tenure of the topic has, and what was stored before it.
  uint64_t fence = 0;
  std::optional<storage::TopicRecord> stored;
};

// How a hub asks its cluster for homes. None of the functions may block, or call the hub.
struct Locator {
  std::string endpoint;  // Where the others reach this broker.
  // The topic needs a home. A ClusterUpdate answers, and again whenever the answer changes.
  std::function<void(const std::string& topic)> locate;
  // The topic has left memory, with nothing left to store.
  std::function<void(const std::string& topic)> forget;
  // These members, and no others, should get no new topics.
  std::function<void(std::vector<std::string> endpoints)> avoid;
};

}  // namespace mirrorbus::broker
