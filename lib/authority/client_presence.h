// When a client enters and leaves the lobby, and whether its record is kept afterwards.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "lib/wire/message.h"

namespace mirrorbus::client {

enum class LobbyStep {
  kEnter,            // The client is connected, so it joins or stays.
  kWaitForMutation,  // It stays, since its log must outlast a mutation that has started.
  kWaitForCall,      // It has gone, and stays so that an open call finds it in the lobby.
  kWaitInGrace,      // It has lost its connection, and stays until `leaves_at`.
  kLeave,
};

// What the broker has told an authority about one client.
struct ClientPresence {
  bool connected() const { return leaves_at == wire::kNever; }
  // Hearing again that the client has gone can shorten its grace time, but never lengthens it.
  void Disconnect(wire::Time grace_ends) { leaves_at = std::min(leaves_at, grace_ends); }

  LobbyStep NextStep(bool in_lobby, bool mutation_started, wire::Time now,
                     bool call_open = false) const {
    if (in_lobby && mutation_started) return LobbyStep::kWaitForMutation;
    if (connected()) return LobbyStep::kEnter;
    if (in_lobby && call_open) return LobbyStep::kWaitForCall;
    return in_lobby && now < leaves_at ? LobbyStep::kWaitInGrace : LobbyStep::kLeave;
  }
  // Whether the client has said that it will not return to this record, so that it can be removed.
  bool HasEnded(uint64_t record_log, uint64_t record_opener) const {
    return record_log == ended_log || (ended_log == 0 && record_opener == opener);
  }

  uint64_t opener = 0;
  std::string user;
  std::string claims;
  wire::Time leaves_at = wire::kNever;
  // The log that the client said it had finished with, or 0 if it had yet to hear of one.
  std::optional<uint64_t> ended_log;
};

}  // namespace mirrorbus::client
