#include "lib/authority/authority.h"

#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

absl::Status NotInLobby(ClientId client) {
  return absl::NotFoundError(
      absl::StrCat("client ", static_cast<uint64_t>(client), " is not in the lobby"));
}

}  // namespace

Authority::Authority(BusCore& bus, PublisherChannel& publication, const bool& closed,
                     const FindWriter& writer, std::function<void(Time)> schedule)
    : bus_(bus),
      publication_(publication),
      closed_(closed),
      lobby_(*writer(Traits<builtin::Lobby>::Descriptor())),
      records_(*writer(Traits<builtin::ClientRecord>::Descriptor())),
      grace_(publication.request.options.grace),
      schedule_(std::move(schedule)),
      remembered_(bus.network(), *writer(Traits<builtin::ClientRecord>::Descriptor()),
                  publication.request.options.remember, publication.request.options.max_remembered),
      runner_(/*authority=*/true, writer),
      queue_(bus, publication.epoch, *writer(Traits<builtin::ClientRecord>::Descriptor()), runner_,
             closed),
      applicants_(bus, publication) {
  publication.on_client_note = [this](const fb::Note& note) { OnNote(note); };
  publication.on_new_term = [this] { applicants_.Reset(); };
  runner_.claims_of = std::bind_front(&Authority::ClaimsOf, this);
  runner_.on_resume = [schedule = schedule_] { schedule({}); };
  if (!publication.request.options.maps) return;
  maps_ = std::make_unique<AuthorityMaps>(bus, closed, runner_, writer,
                                          publication.request.options.assign_views);
  queue_.try_in_place = std::bind_front(&AuthorityMaps::TryWriteNumber, maps_.get());
  queue_.after_mutation = std::bind_front(&AuthorityMaps::AfterMutation, maps_.get());
}

void Authority::Disconnect(uint64_t client, Duration grace) {
  clients_[client].Disconnect(bus_.network().Now() + grace);
  dirty_.insert(client);
}

void Authority::OnPresence(const fb::Presence& presence) {
  if (presence.afresh()) {
    for (const auto& [client, known] : clients_) Disconnect(client, grace_);
  }
  uint32_t count = 0;
  wire::ForEach(presence.clients(), [&](const fb::Client& client) {
    const auto text_in = [index = count++](const auto* list) {
      return list != nullptr && index < list->size() ? list->Get(index)->str() : "";
    };
    dirty_.insert(client.id());
    if (client.state() == fb::ClientState::Present) {
      clients_[client.id()] = {client.opener(), text_in(presence.users()),
                               text_in(presence.claims())};
    } else {
      Disconnect(client.id(), client.state() == fb::ClientState::Lost ? grace_ : Duration::zero());
    }
  });
}

void Authority::OnViewed(const fb::Viewed& viewed) {
  viewed_.OnNote(viewed.afresh(), viewed.more(), bus_.network().Now() + grace_);
  for (const auto* cells : {viewed.gained(), viewed.lost()}) {
    for (size_t i = 0; cells != nullptr && i < cells->size(); ++i) {
      viewed_.Set(state::Load<Cell>(cells->Data() + i * sizeof(Cell)), cells == viewed.gained());
    }
  }
}

void Authority::OnNote(const fb::Note& note) {
  if (const fb::Presence* presence = note.body_as_Presence()) OnPresence(*presence);
  if (const fb::Viewed* viewed = note.body_as_Viewed()) OnViewed(*viewed);
  if (const fb::Applicant* applicant = note.body_as_Applicant()) applicants_.OnNote(*applicant);
  // Inputs are dropped until the first commit, so that a state that was taken over is migrated
  // first. Clients send them again once that commit is served.
  if (const fb::Inputs* inputs = note.body_as_Inputs()) {
    if (publication_.source.ready()) queue_.OnNote(*inputs);
    if (const auto sender = clients_.find(inputs->client());
        inputs->last() && sender != clients_.end())
      sender->second.ended_log = inputs->log();
  }
  schedule_({});
}

void Authority::Recheck(bool inherited) {
  for (const auto& [client, presence] : clients_) dirty_.insert(client);
  for (const auto entry : lobby_) {
    if (inherited) queue_.RecordParts(entry.client());
    // After an Abandon, a client that only the lobby knows is one whose leave was undone.
    if (!clients_.contains(entry.client()))
      Disconnect(entry.client(), inherited ? grace_ : Duration::zero());
  }
  remembered_.Recheck(inherited);
  queue_.calls().Recheck(inherited);
  schedule_({});
}

bool Authority::InLobby(ClientId client) const {
  const auto record = records_.Find(static_cast<uint64_t>(client));
  return record && record->left() == 0;
}

void Authority::Enter(uint64_t client, const ClientPresence& presence, bool joined) {
  const bool known = records_.Find(client).has_value();
  if (!known && !records_.Put({.client = client}, PrivateCellOf(ClientId{client})).ok()) return;
  remembered_.OnReturned(client);
  // If this fails, the edit below fails the commit.
  if (!joined) lobby_.Put({.client = client}).IgnoreError();
  auto record = records_.Edit(client);
  if (!known || record.opener() != presence.opener) {
    record.set_opener(presence.opener)
        .set_log(bus_.network().Random())
        .set_taken(0)
        .set_gap(0)
        .set_last_part(0)
        .clear_outcomes();
    queue_.Forget(client);
  }
  if (!presence.user.empty()) record.set_user(presence.user);
  lobby_.Edit(client).set_connected(true);
  if (!joined) bus_.Notify(on_join, closed_, ClientId{client});
}

void Authority::Reconcile(uint64_t client) {
  const auto found = clients_.find(client);
  if (found == clients_.end()) return;
  const ClientPresence presence = found->second;
  const bool joined = InLobby(ClientId{client});
  const LobbyStep step = presence.NextStep(joined, joined && queue_.HasDeferredMutation(client),
                                           bus_.network().Now(), queue_.calls().HasOpen(client));
  if (step == LobbyStep::kEnter) return Enter(client, presence, joined);
  if (step == LobbyStep::kLeave) return Leave(client, presence, joined);
  lobby_.Edit(client).set_connected(presence.connected());
  dirty_.insert(client);
  if (step == LobbyStep::kWaitInGrace) schedule_(presence.leaves_at);
}

void Authority::Leave(uint64_t client, const ClientPresence& presence, bool joined) {
  clients_.erase(client);
  if (joined) bus_.Notify(on_leave, closed_, ClientId{client});
  if (clients_.contains(client)) return;  // The callback abandoned the leave.
  lobby_.Remove(client);
  queue_.Forget(client);
  queue_.RecordParts(client);
  const auto record = records_.Find(client);
  if (!record) return;
  if (presence.HasEnded(record->log(), record->opener())) return remembered_.Remove(client);
  if (record->left() == 0) remembered_.OnLeft(client);
}

void Authority::Deliver() {
  applicants_.Deliver(closed_);
  // A remembered client sends at once, so joins come before inputs. Leaves come after them: a
  // client may have sent some before it left.
  for (const uint64_t client : std::vector(dirty_.begin(), dirty_.end())) {
    if (InLobby(ClientId{client})) continue;
    dirty_.erase(client);
    Reconcile(client);
  }
  // Calls that were taken over wait for the first commit, as inputs do.
  if (publication_.source.ready()) queue_.calls().Deliver();
  queue_.Deliver();
  for (const uint64_t client : std::exchange(dirty_, {})) Reconcile(client);
  schedule_(remembered_.Expire());
  schedule_(viewed_.Deliver(bus_.network().Now(), [this](Cell cell, bool viewed) {
    bus_.Notify(on_viewed, closed_, cell, viewed);
  }));
}

std::string Authority::UserOf(ClientId client) const {
  const auto record = records_.Find(static_cast<uint64_t>(client));
  return InLobby(client) ? std::string(record->user()) : "";
}

std::string Authority::ClaimsOf(ClientId client) const {
  const auto found = clients_.find(static_cast<uint64_t>(client));
  return found != clients_.end() ? found->second.claims : "";
}

absl::Status Authority::SetPlayer(ClientId client, EntityId player) {
  auto entry = lobby_.Edit(static_cast<uint64_t>(client));
  if (!entry) return NotInLobby(client);
  entry.set_player(player.bits());
  return absl::OkStatus();
}

absl::Status Authority::AssignView(ClientId client, const absl::StatusOr<std::vector<Cell>>& view) {
  auto record = records_.Edit(static_cast<uint64_t>(client));
  if (!InLobby(client)) return NotInLobby(client);
  if (view.ok()) record.set_view(*view);
  return view.status();
}

}  // namespace mirrorbus::client
