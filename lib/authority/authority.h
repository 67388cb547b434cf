// The part of a publisher that serves clients: who is there, what they view and what they send.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "lib/authority/applicant_table.h"
#include "lib/authority/authority_maps.h"
#include "lib/authority/client_presence.h"
#include "lib/authority/demand_tracker.h"
#include "lib/authority/mutation_queue.h"
#include "lib/authority/remembered_clients.h"
#include "lib/loop/bus_core.h"
#include "lib/rows/builtin.h"
#include "lib/writes/collection_writer.h"

namespace mirrorbus::client {

// Notes from the broker are only queued as they arrive. Deliver edits the state and runs callbacks.
class Authority {
 public:
  // `schedule` asks for a call of Deliver at or after a time. It is safe to call after the
  // publisher is gone.
  Authority(BusCore& bus, PublisherChannel& publication, const bool& closed,
            const FindWriter& writer, std::function<void(Time)> schedule);

  // Call this after a takeover (`inherited`) or an Abandon has changed the built-in collections.
  void Recheck(bool inherited);
  void Deliver();

  MutationQueue& queue() { return queue_; }
  const RememberedClients& remembered() const { return remembered_; }
  MutatorRunner& runner() { return runner_; }
  ApplicantTable& applicants() { return applicants_; }
  AuthorityMaps* maps() { return maps_.get(); }  // Null unless the topic has shared maps.
  std::string UserOf(ClientId client) const;
  std::string ClaimsOf(ClientId client) const;
  std::vector<LobbyEntry> lobby() const { return ListLobby(lobby_); }
  absl::Status SetPlayer(ClientId client, EntityId player);
  // The list is from CheckView or ListTiers.
  absl::Status AssignView(ClientId client, const absl::StatusOr<std::vector<Cell>>& view);

  std::deque<std::function<void(ClientId)>> on_join;
  std::deque<std::function<void(ClientId)>> on_leave;
  std::deque<std::function<void(Cell, bool)>> on_viewed;

 private:
  void OnNote(const fb::Note& note);
  void OnPresence(const fb::Presence& presence);
  void OnViewed(const fb::Viewed& viewed);
  void Disconnect(uint64_t client, Duration grace);
  bool InLobby(ClientId client) const;
  void Reconcile(uint64_t client);
  void Enter(uint64_t client, const ClientPresence& presence, bool joined);
  void Leave(uint64_t client, const ClientPresence& presence, bool joined);

  BusCore& bus_;
  const PublisherChannel& publication_;
  const bool& closed_;
  PublishedCollection<builtin::Lobby> lobby_;
  PublishedCollection<builtin::ClientRecord> records_;
  const Duration grace_;
  const std::function<void(Time)> schedule_;
  RememberedClients remembered_;
  MutatorRunner runner_;
  MutationQueue queue_;
  ApplicantTable applicants_;
  std::unique_ptr<AuthorityMaps> maps_;

  std::map<uint64_t, ClientPresence> clients_;
  std::set<uint64_t> dirty_;  // Clients whose records may not match `clients_`.
  DemandTracker<Cell> viewed_;
};

}  // namespace mirrorbus::client
