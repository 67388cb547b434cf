// What a broker reads of the collections in schemas/builtin.fbs.
#pragma once

#include <optional>
#include <string_view>

#include "lib/state/store.h"

namespace mirrorbus::broker {

struct ClientRecord {
  uint64_t log = 0;
  uint64_t taken = 0;
  std::string_view user;
  state::Bytes calls;
};
std::optional<ClientRecord> FindClientRecord(const state::Store& store, ClientId client);

// Whether the state's lobby has any client.
bool HasClients(const state::Store& store);
// When the last client that may have writes under way left the lobby, in microseconds since 1970,
// if it remembers any. One that is still there counts as having left at `in_lobby`.
std::optional<int64_t> LastWriterLeft(const state::Store& store, int64_t in_lobby);

bool IsBuiltinType(std::string_view name);
// Whether the state has only built-in types, and no entities but those that say who its clients
// are, or what they removed.
bool IsVacant(const state::Store& store);

}  // namespace mirrorbus::broker
