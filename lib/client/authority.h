// A publisher's dealings with its clients: who is there, what they view, and what they send.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "lib/client/admission.h"
#include "lib/client/builtin.h"
#include "lib/client/bus_core.h"
#include "lib/client/interest.h"
#include "lib/client/maps/authority_maps.h"
#include "lib/client/writer.h"
#include "lib/client/writes/intake.h"
#include "lib/client/writes/remembered_clients.h"

namespace mirrorbus::client {

// Notes are only kept as they arrive. The state changes, and callbacks run, in Deliver.
class Authority {
 public:
  // `schedule` asks for a call of Deliver at or after a time. It outlives the publisher.
  Authority(BusCore& bus, Publication& publication, const bool& closed, const FindWriter& writer,
            std::function<void(Time)> schedule);

  // The built-in collections have changed under it, by a takeover or an Abandon.
  void Recheck(bool inherited);
  void Deliver();

  Intake& intake() { return intake_; }
  const RememberedClients& remembered() const { return remembered_; }
  Workspace& workspace() { return workspace_; }
  Admission& admission() { return admission_; }
  AuthorityMaps* maps() { return maps_.get(); }  // Null unless it has them.
  std::string UserOf(ClientId client) const;
  std::string ClaimsOf(ClientId client) const;
  std::vector<LobbyEntry> lobby() const { return ListLobby(lobby_); }
  absl::Status SetPlayer(ClientId client, EntityId player);
  absl::Status AssignView(ClientId client, std::vector<Cell> cells);

  std::deque<std::function<void(ClientId)>> on_join;
  std::deque<std::function<void(ClientId)>> on_leave;
  std::deque<std::function<void(Cell, bool)>> on_viewed;

 private:
  struct Presence {
    uint64_t opener = 0;
    std::string user;
    std::string claims;
    Time leaves_at = wire::kNever;  // Never, while it is connected.
    // The log that it has said it will not ask about again, or 0 if it had yet to hear of one.
    std::optional<uint64_t> ended_log;
  };
  void OnNote(const fb::Note& note);
  void OnPresence(const fb::Presence& presence);
  void OnViewed(const fb::Viewed& viewed);
  void Lose(uint64_t client, Duration grace);
  bool InLobby(ClientId client) const;
  void Reconcile(uint64_t client);
  void Enter(uint64_t client, const Presence& presence, bool joined);

  BusCore& bus_;
  const Publication& publication_;
  const bool& closed_;
  PublishedCollection<builtin::Lobby> lobby_;
  PublishedCollection<builtin::ClientRecord> records_;
  const Duration grace_;
  const std::function<void(Time)> schedule_;
  RememberedClients remembered_;
  Workspace workspace_;
  Intake intake_;
  Admission admission_;
  std::unique_ptr<AuthorityMaps> maps_;

  std::map<uint64_t, Presence> clients_;
  std::set<uint64_t> unsettled_;  // Clients whose records may not match `clients_`.
  Interest<Cell> viewed_;
};

}  // namespace mirrorbus::client
