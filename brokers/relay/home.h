// Where a topic lives: what a cluster tells a hub, and what the hub asks of it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "brokers/storage/database.h"

namespace mirrorbus::broker {

struct Home {
  enum class Kind { kUnknown, kHere, kAway };
  Kind kind = Kind::kUnknown;
  std::string endpoint;  // If it is away.
  // If it is here: a number that no other tenure of the topic has, and what was stored before it.
  uint64_t fence = 0;
  std::optional<storage::Record> stored;
};

// Neither may block, or call the hub.
struct Locator {
  // The topic has come into memory. Hub::Place answers, and again whenever the answer changes.
  std::function<void(const std::string& topic)> locate;
  // It has left memory, with nothing left to store.
  std::function<void(const std::string& topic)> forget;
};

}  // namespace mirrorbus::broker
