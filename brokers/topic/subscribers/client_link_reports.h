// Which clients' round trips and lags a topic has to pass on towards its authority.
#pragma once

#include <map>
#include <optional>

#include "mirrorbus/link_stats.h"

namespace mirrorbus::broker {

// A figure is passed on only when it has changed by more than noise, so steady links cost nothing.
class ClientLinkReports {
 public:
  // A relay's figures for a client behind it.
  void OnRelayed(ClientId client, ClientLink link) { clients_[client].relayed = link; }
  std::optional<ClientLink> Relayed(ClientId client) const {
    const auto found = clients_.find(client);
    return found == clients_.end() ? std::nullopt : found->second.relayed;
  }

  // True if these figures are to be passed on.
  bool IsNews(ClientId client, ClientLink link) {
    std::optional<ClientLink>& told = clients_[client].told;
    if (told && Near(told->round_trip, link.round_trip) && Near(told->lag, link.lag)) return false;
    told = link;
    return true;
  }
  void Remove(ClientId client) { clients_.erase(client); }
  // Whoever is told from now on knows nothing yet.
  void ForgetTold() {
    for (auto& [client, entry] : clients_) entry.told.reset();
  }

 private:
  struct Entry {
    std::optional<ClientLink> relayed;
    std::optional<ClientLink> told;
  };
  static bool Near(Duration told, Duration now) {
    return std::chrono::abs(told - now) <= std::chrono::milliseconds(2) + told / 16;
  }

  std::map<ClientId, Entry> clients_;
};

}  // namespace mirrorbus::broker
