// What a broker reads of the collections in schemas/builtin.fbs.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lib/state/store.h"

namespace mirrorbus::broker {

struct ClientRecord {
  uint64_t log = 0;
  uint64_t taken = 0;
  std::string_view user;
};
std::optional<ClientRecord> FindClientRecord(const state::Store& store, ClientId client);

// In its lobby.
bool HasClients(const state::Store& store);
// There, or away.
bool RemembersClients(const state::Store& store);

bool IsBuiltinType(std::string_view name);
// It has nothing but built-in types, and no entities but those that say who its clients are, or
// what they removed.
bool IsVacant(const state::Store& store);

}  // namespace mirrorbus::broker
