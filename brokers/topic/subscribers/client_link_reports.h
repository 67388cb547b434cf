// Which clients' round trips and lags a topic has to pass on towards its authority.
#pragma once

#include <map>
#include <optional>

#include "lib/wire/message.h"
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

  // True if a report is due. The next is then due after kInterval.
  bool StartReport(wire::Time now) {
    if (now < next_report_) return false;
    next_report_ = now + kInterval;
    return true;
  }
  // True if these figures belong in the report.
  bool Report(ClientId client, ClientLink link) {
    std::optional<ClientLink>& reported = clients_[client].reported;
    if (reported && Near(reported->round_trip, link.round_trip) && Near(reported->lag, link.lag))
      return false;
    reported = link;
    return true;
  }
  void Remove(ClientId client) { clients_.erase(client); }
  // Reports now go to a receiver that knows nothing yet.
  void ForgetReported() {
    for (auto& [client, entry] : clients_) entry.reported.reset();
  }

 private:
  static constexpr Duration kInterval = std::chrono::milliseconds(500);

  struct LinkFigures {
    std::optional<ClientLink> relayed;
    std::optional<ClientLink> reported;
  };
  static bool Near(Duration reported, Duration now) {
    return std::chrono::abs(reported - now) <= std::chrono::milliseconds(2) + reported / 16;
  }

  std::map<ClientId, LinkFigures> clients_;
  wire::Time next_report_;
};

}  // namespace mirrorbus::broker
