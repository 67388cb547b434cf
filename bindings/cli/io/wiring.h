// How a command reaches the other side.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "mirrorbus/bus.h"

namespace mirrorbus::cli {

// A command that has waited this long for the other side says so.
inline constexpr std::chrono::seconds kQuietWait(2);
// The limit for commands that ask one question.
inline constexpr std::chrono::seconds kDefaultTimeout(10);

// $MIRRORBUS_BROKER, or else the broker's own default.
std::string DefaultBroker();

// A command has no other token or credential to try, so a pause ends it too.
inline bool Ended(const Mirror& mirror) {
  return mirror.state() == MirrorState::kFailed || mirror.state() == MirrorState::kPaused;
}

struct Wiring {
  enum WiringKind { kBroker, kBind, kConnect };

  // Reads the key files. For a broker, the environment names those that no flag does.
  absl::StatusOr<Bus> Open(BusOptions options = {}) const;
  // The source of a topic's state, for messages.
  std::string Peer() const { return PeerAt(endpoint); }
  // The same, with the cause if the bus has no connection.
  std::string Peer(const Bus& bus) const {
    const absl::Status cause = bus.connection();
    return PeerAt(cause.ok() ? endpoint : std::string(cause.message()));
  }
  std::string PeerAt(const std::string& where) const {
    return (kind == kBroker ? "the broker at " : "a publisher on ") + where;
  }

  WiringKind kind = kBroker;
  std::string endpoint;
  std::string key_file;
  std::string server_key_file;
  std::string jwt_file;
  std::vector<std::string> allow_files;
  bool insecure = false;
};

}  // namespace mirrorbus::cli
