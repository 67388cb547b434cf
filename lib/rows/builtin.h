// The built-in collections of an authority's topic.
#pragma once

#include <algorithm>
#include <vector>

#include "builtin_mirrorbus.h"
#include "mirrorbus/detail/collection.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::client {

template <class T>
const schema::TypePtr& BuiltinType() {
  // Never destroyed, since threads may run on while the program exits.
  static const auto& type =
      *new schema::TypePtr(schema::ReadDescriptor(Traits<T>::Descriptor()).value());
  return type;
}

inline LobbyEntry EntryOf(const builtin::mb::LobbyView& row) {
  LobbyEntry entry{.client = ClientId{row.client()}, .connected = row.connected()};
  if (const std::optional<uint64_t> player = row.player())
    entry.player = EntityId::FromBits(*player);
  return entry;
}

inline std::vector<LobbyEntry> ListLobby(const detail::TypedRows<builtin::Lobby>& rows) {
  std::vector<LobbyEntry> entries;
  for (const auto row : rows) entries.push_back(EntryOf(row));
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.client < b.client; });
  return entries;
}

}  // namespace mirrorbus::client
