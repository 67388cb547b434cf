// A publisher's dealings with its clients: who is there, what they view, and what they send.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "lib/client/builtin.h"
#include "lib/client/bus_core.h"
#include "lib/client/input_codec.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::client {

// Notes are only kept as they arrive. The state changes, and callbacks run, in Deliver.
class Authority {
 public:
  // Inputs that wait for a Poll. Past this they are dropped, and their clients resend them.
  static constexpr size_t kMaxQueuedBytes = size_t{16} << 20;

  // `schedule` asks for a call of Deliver at or after a time.
  Authority(BusCore& bus, detail::RowWriter& lobby, detail::RowWriter& records, Duration grace,
            std::function<void(Time)> schedule);

  void OnNote(const fb::Note& note);
  // The built-in collections have changed under it, by a takeover or an Abandon.
  void Recheck(bool inherited);
  void Deliver(const bool& closed);

  void OnInput(state::Bytes descriptor,
               std::function<void(ClientId, const detail::RowView&)> callback);
  uint64_t inputs_skipped() const { return inputs_skipped_; }
  std::vector<LobbyEntry> lobby() const { return ListLobby(lobby_); }
  absl::Status SetPlayer(ClientId client, EntityId player);
  absl::Status AssignView(ClientId client, std::vector<Cell> cells);

  std::deque<std::function<void(ClientId)>> on_join;
  std::deque<std::function<void(ClientId)>> on_leave;
  std::deque<std::function<void(Cell, bool)>> on_viewed;

 private:
  struct Presence {
    uint64_t opener = 0;
    Time leaves_at = wire::kNever;  // Never, while it is connected.
  };
  struct Handler {
    explicit Handler(const schema::TypePtr& type) : codec(type) {}
    InputCodec codec;
    std::deque<std::function<void(ClientId, const detail::RowView&)>> callbacks;
  };
  void OnPresence(const fb::Presence& presence);
  void OnViewed(const fb::Viewed& viewed);
  void Lose(uint64_t client, Duration grace);
  void Take(const fb::InputsT& inputs, const bool& closed);
  void Reconcile(uint64_t client, const bool& closed);

  BusCore& bus_;
  PublishedCollection<builtin::Lobby> lobby_;
  PublishedCollection<builtin::ClientRecord> records_;
  const Duration grace_;
  const std::function<void(Time)> schedule_;

  std::map<uint64_t, Presence> clients_;
  std::set<uint64_t> unsettled_;  // Clients whose records may not match `clients_`.
  std::deque<fb::InputsT> inputs_;
  size_t inputs_bytes_ = 0;
  std::list<Handler> handlers_;
  uint64_t inputs_skipped_ = 0;
  std::set<Cell> viewed_;            // As the application was told.
  std::map<Cell, bool> viewed_now_;  // Where that may have changed.
  bool viewed_incomplete_ = false;
  Time viewers_back_by_;
};

}  // namespace mirrorbus::client
