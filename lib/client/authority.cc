#include "lib/client/authority.h"

#include "absl/strings/str_cat.h"
#include "lib/client/binding.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

absl::Status NotInLobby(ClientId client) {
  return absl::NotFoundError(
      absl::StrCat("client ", static_cast<uint64_t>(client), " is not in the lobby"));
}

}  // namespace

Authority::Authority(BusCore& bus, detail::RowWriter& lobby, detail::RowWriter& records,
                     Duration grace, std::function<void(Time)> schedule)
    : bus_(bus), lobby_(lobby), records_(records), grace_(grace), schedule_(std::move(schedule)) {}

void Authority::Lose(uint64_t client, Duration grace) {
  Presence& presence = clients_[client];
  presence.leaves_at = std::min(presence.leaves_at, bus_.network().Now() + grace);
  unsettled_.insert(client);
}

void Authority::OnPresence(const fb::Presence& presence) {
  if (presence.afresh()) {
    for (const auto& [client, known] : clients_) Lose(client, grace_);
  }
  wire::ForEach(presence.clients(), [this](const fb::Client& client) {
    unsettled_.insert(client.id());
    if (client.state() == fb::ClientState::Present) {
      clients_[client.id()] = {client.opener()};
    } else {
      Lose(client.id(), client.state() == fb::ClientState::Lost ? grace_ : Duration::zero());
    }
  });
}

void Authority::OnViewed(const fb::Viewed& viewed) {
  if (viewed.afresh()) {
    viewed_now_.clear();
    for (const Cell cell : viewed_) viewed_now_[cell] = false;
    // A broker that has just started has no viewers yet.
    if (!viewed_.empty()) viewers_back_by_ = bus_.network().Now() + grace_;
  }
  viewed_incomplete_ = viewed.more();
  for (const auto* cells : {viewed.gained(), viewed.lost()}) {
    for (size_t i = 0; cells != nullptr && i < cells->size(); ++i) {
      viewed_now_[state::Load<Cell>(cells->Data() + i * sizeof(Cell))] = cells == viewed.gained();
    }
  }
}

void Authority::OnNote(const fb::Note& note) {
  if (const fb::Presence* presence = note.body_as_Presence()) OnPresence(*presence);
  if (const fb::Viewed* viewed = note.body_as_Viewed()) OnViewed(*viewed);
  if (const fb::Inputs* inputs = note.body_as_Inputs();
      inputs != nullptr && inputs_bytes_ < kMaxQueuedBytes) {
    inputs->UnPackTo(&inputs_.emplace_back());
    inputs_bytes_ += sizeof(fb::InputsT);
    for (const auto& input : inputs_.back().entries) inputs_bytes_ += wire::CostOf(*input);
  }
  schedule_({});
}

void Authority::Recheck(bool inherited) {
  for (const auto& [client, presence] : clients_) unsettled_.insert(client);
  for (const auto record : records_) {
    // Unless inherited, this is a record whose removal was abandoned.
    if (!clients_.contains(record.client()))
      Lose(record.client(), inherited ? grace_ : Duration::zero());
  }
  schedule_({});
}

void Authority::Take(const fb::InputsT& inputs, const bool& closed) {
  uint64_t number = inputs.first;
  for (const auto& input : inputs.entries) {
    // Looked up each time, since a callback may commit or abandon.
    auto record = records_.Edit(inputs.client);
    if (!record || record.log() != inputs.log || closed) return;
    if (number++ != record.taken() + 1) continue;
    record.set_taken(number - 1);
    const auto handler = std::find_if(
        handlers_.begin(), handlers_.end(),
        [&input](const Handler& known) { return known.codec.type().name == input->type; });
    const detail::RowView row =
        handler != handlers_.end() ? handler->codec.Decode(input->fields) : detail::RowView();
    if (row.Exists()) {
      bus_.Notify(handler->callbacks, closed, ClientId{inputs.client}, row);
    } else {
      ++inputs_skipped_;
    }
  }
}

void Authority::Reconcile(uint64_t client, const bool& closed) {
  const auto found = clients_.find(client);
  if (found == clients_.end()) return;
  const Presence presence = found->second;
  const auto record = records_.Find(client);
  const bool joined = record.has_value();
  if (presence.leaves_at == wire::kNever) {
    if (!joined) {
      if (!records_.Put({.client = client}, PrivateCellOf(ClientId{client})).ok()) return;
      lobby_.Put({.client = client})
          .IgnoreError();  // If that fails, the edit below fails the commit.
    }
    if (!joined || record->opener() != presence.opener) {
      records_.Edit(client)
          .set_opener(presence.opener)
          .set_log(bus_.network().Random())
          .set_taken(0);
    }
    lobby_.Edit(client).set_connected(true);
    if (!joined) bus_.Notify(on_join, closed, ClientId{client});
  } else if (joined && bus_.network().Now() < presence.leaves_at) {
    lobby_.Edit(client).set_connected(false);
    unsettled_.insert(client);
    schedule_(presence.leaves_at);
  } else {
    clients_.erase(found);
    if (joined) bus_.Notify(on_leave, closed, ClientId{client});
    if (clients_.contains(client)) return;  // The callback abandoned the leave.
    records_.Remove(client);
    lobby_.Remove(client);
  }
}

void Authority::Deliver(const bool& closed) {
  bus_.session().news = true;
  // Inputs first: a client that has left may have sent some before it did.
  inputs_bytes_ = 0;
  for (const fb::InputsT& inputs : std::exchange(inputs_, {})) Take(inputs, closed);
  for (const uint64_t client : std::exchange(unsettled_, {})) Reconcile(client, closed);
  if (viewed_incomplete_) return;
  for (const auto& [cell, viewed] : std::exchange(viewed_now_, {})) {
    if (!viewed && viewed_.contains(cell) && bus_.network().Now() < viewers_back_by_) {
      viewed_now_.try_emplace(cell, false);
      schedule_(viewers_back_by_);
      continue;
    }
    if (viewed ? viewed_.insert(cell).second : viewed_.erase(cell) != 0)
      bus_.Notify(on_viewed, closed, cell, viewed);
  }
}

void Authority::OnInput(state::Bytes descriptor,
                        std::function<void(ClientId, const detail::RowView&)> callback) {
  const schema::TypePtr type = schema::ReadDescriptor(descriptor).value();
  auto handler = std::find_if(handlers_.begin(), handlers_.end(), [&type](const Handler& known) {
    return known.codec.type().descriptor == type->descriptor;
  });
  if (handler == handlers_.end()) handler = handlers_.emplace(handler, type);
  handler->callbacks.push_back(std::move(callback));
}

absl::Status Authority::SetPlayer(ClientId client, EntityId player) {
  auto entry = lobby_.Edit(static_cast<uint64_t>(client));
  if (!entry) return NotInLobby(client);
  entry.set_player(player.bits());
  return absl::OkStatus();
}

absl::Status Authority::AssignView(ClientId client, std::vector<Cell> cells) {
  auto record = records_.Edit(static_cast<uint64_t>(client));
  if (!record) return NotInLobby(client);
  MB_ASSIGN_OR_RETURN(const state::CellSet view,
                      CheckView(std::move(cells), /*allow_private=*/true));
  record.set_view(view);
  return absl::OkStatus();
}

}  // namespace mirrorbus::client
