// How a command reaches the other side.
#pragma once

#include <chrono>
#include <string>

#include "mirrorbus/bus.h"

namespace mirrorbus::cli {

// A command that has waited this long for the other side says so.
inline constexpr std::chrono::seconds kQuietWait(2);
// The limit for commands that ask one question.
inline constexpr std::chrono::seconds kDefaultTimeout(10);

struct Wiring {
  enum class Kind { kBroker, kBind, kConnect };

  absl::StatusOr<Bus> Open(const BusOptions& options = {}) const {
    if (kind == Kind::kBroker) return Bus::ViaBroker(endpoint, options);
    return kind == Kind::kBind ? Bus::Bind(endpoint, options) : Bus::Connect(endpoint, options);
  }
  // The source of a topic's state, for messages.
  std::string Peer() const {
    return (kind == Kind::kBroker ? "the broker at " : "a publisher on ") + endpoint;
  }

  Kind kind = Kind::kBroker;
  std::string endpoint;
};

}  // namespace mirrorbus::cli
