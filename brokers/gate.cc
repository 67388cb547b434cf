#include "brokers/gate.h"

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {

void Gate::Count(const Subscription& subscription, int change) {
  if (subscription.takeover || subscription.wish.stream) return;
  subscribers_ += change;
  credential_bytes_ += change * static_cast<int64_t>(subscription.credential.size());
  if (subscription.maps) want_maps_ += change;
  if (subscription.says_claimed) say_claimed_ += change;
}

const Subscription* Gate::Find(Seat seat) const {
  const auto ticket = tickets_.find(seat.key());
  return ticket == tickets_.end() ? nullptr : &entries_.at(ticket->second).subscription;
}

void Gate::Add(Subscription subscription) {
  const uint64_t ticket = ++last_ticket_;
  tickets_[subscription.seat.key()] = ticket;
  Count(subscription, 1);
  const Entry& entry = entries_[ticket] = {std::move(subscription)};
  if (warden_ != nullptr) return warden_->OnAdded(entry.subscription);
  if (judge_ && Applies(entry)) Apply(ticket, entry.subscription);
  Place(ticket);
}

void Gate::Remove(Seat seat, bool deliberate) {
  const auto ticket = tickets_.extract(seat.key());
  if (!ticket) return;
  const auto entry = entries_.extract(ticket.mapped());
  Count(entry.mapped().subscription, -1);
  audience_.Remove(seat, deliberate);
  if (warden_ != nullptr) warden_->OnRemoved(seat, deliberate);
  if (judge_ && Applies(entry.mapped()))
    judge_->peer->Post(
        fb::ApplicantT{.channel = judge_->channel, .ticket = entry.key(), .gone = true});
}

void Gate::Refuse(Seat seat, const Refusal& refusal) {
  if (!tickets_.contains(seat.key())) return;
  Remove(seat, /*deliberate=*/true);
  seat.peer->Refuse(seat.channel, refusal);
}

void Gate::RefuseIf(const std::function<std::optional<Refusal>(const Subscription&)>& judge) {
  for (auto it = entries_.begin(); it != entries_.end();) {
    const Subscription& subscription = (it++)->second.subscription;
    if (const auto refusal = judge(subscription)) Refuse(subscription.seat, *refusal);
  }
}

void Gate::ForgetClaims() {
  for (auto& [ticket, entry] : entries_) entry.subscription.says_claimed = false;
  say_claimed_ = 0;
}

void Gate::SetView(Seat seat, state::CellSet cells) {
  const auto ticket = tickets_.find(seat.key());
  if (ticket == tickets_.end()) return;
  entries_.at(ticket->second).subscription.wish.view = cells;
  audience_.SetView(seat, std::move(cells));
  if (warden_ != nullptr) warden_->OnView(seat);
}

void Gate::SetMinInterval(Seat seat, Duration min_interval) {
  const auto ticket = tickets_.find(seat.key());
  if (ticket == tickets_.end()) return;
  entries_.at(ticket->second).subscription.min_interval = min_interval;
  audience_.SetMinInterval(seat, min_interval);
}

void Gate::Recall(Seat seat) {
  // An ordinary subscriber need not know the note, so it loses its session.
  const bool by_note = Find(seat)->rider() || Find(seat)->takeover;
  Remove(seat, /*deliberate=*/false);
  seat.peer->topics.erase(seat.channel);
  if (by_note) return seat.peer->Post(fb::ReopenT{.channel = seat.channel});
  seat.peer->reset = true;
  seat.peer->Wake();
}

void Gate::RecallTakeovers() {
  for (auto it = entries_.begin(); it != entries_.end();) {
    const Subscription& subscription = (it++)->second.subscription;
    if (subscription.takeover) Recall(subscription.seat);
  }
}

void Gate::Suspend(Entry& entry) {
  if (!std::exchange(entry.inside, false)) return;
  Count(entry.subscription, -1);
  audience_.Suspend(entry.subscription);
  Count(entry.subscription, 1);
}

void Gate::Expel() {
  for (auto& [ticket, entry] : entries_) {
    entry.admitted = false;
    Suspend(entry);
  }
}

void Gate::SetWarden(Warden* warden) {
  warden_ = warden;
  conditions_.reset();
  if (warden == nullptr) return;
  for (const auto& [ticket, entry] : entries_) warden->OnAdded(entry.subscription);
}

void Gate::Admit(Seat seat, bool admitted) {
  const uint64_t ticket = tickets_.at(seat.key());
  entries_.at(ticket).admitted = admitted;
  Place(ticket);
}

std::optional<Refusal> Gate::CheckClient(const Subscription& subscription) const {
  if (!subscription.wish.client || audience_.MayBe(*subscription.wish.client, subscription.user()))
    return std::nullopt;
  return Refusal{Reason::kClientId,
                 absl::PermissionDeniedError("this client id belongs to another user")};
}

void Gate::CheckClients() {
  RefuseIf([this](const Subscription& subscription) { return CheckClient(subscription); });
}

void Gate::Place(uint64_t ticket) {
  Entry& entry = entries_.at(ticket);
  const Subscription& subscription = entry.subscription;
  const Conditions now = conditions_.value_or(Conditions{.takeover_ready = true});
  const bool barred = !entry.admitted && (!conditions_ || (now.admits && Applies(entry)));
  if (barred) return Suspend(entry);
  if (entry.inside || now.loading || (subscription.takeover && !now.takeover_ready)) return;
  if (const auto refusal = CheckClient(subscription)) return Refuse(subscription.seat, *refusal);
  if (const Subscription* twin = audience_.OfClient(subscription.wish.client)) {
    const Seat seat = twin->seat;
    // A relay may speak late for a mirror that has moved on, so the later need not be the live one.
    if (twin->opener == subscription.opener && (twin->rider() || subscription.rider())) {
      Recall(seat);
    } else {
      Remove(seat, /*deliberate=*/false);
      seat.peer->End(seat.channel,
                     absl::AbortedError("another mirror has joined with this client's token"));
    }
  }
  entry.inside = true;
  audience_.Add(subscription, ticket);
}

void Gate::Set(Conditions conditions) {
  if (std::exchange(conditions_, conditions) == conditions) return;
  // Placing one can end another.
  for (auto it = entries_.begin(); it != entries_.end();) {
    const uint64_t ticket = it->first;
    Place(ticket);
    it = entries_.upper_bound(ticket);
  }
}

void Gate::Apply(uint64_t ticket, const Subscription& subscription) const {
  judge_->peer->Post(
      fb::ApplicantT{.channel = judge_->channel,
                     .ticket = ticket,
                     .user = subscription.user(),
                     .client = static_cast<uint64_t>(subscription.wish.client.value_or(ClientId{})),
                     .credential = subscription.credential});
}

void Gate::SetJudge(std::optional<Seat> judge) {
  judge_ = judge;
  if (!judge) return;
  for (const auto& [ticket, entry] : entries_) {
    if (Applies(entry)) Apply(ticket, entry.subscription);
  }
}

void Gate::OnVerdict(Seat from, const fb::Verdict& verdict) {
  const auto found = entries_.find(verdict.ticket());
  if (from != judge_ || found == entries_.end() || !Applies(found->second)) return;
  if (verdict.admit()) {
    found->second.admitted = true;
    return Place(verdict.ticket());
  }
  const std::string_view reason = wire::Text(verdict.reason()).substr(0, kMaxReasonBytes);
  Refuse(found->second.subscription.seat,
         {Reason::kNotAdmitted,
          absl::PermissionDeniedError(absl::StrCat(
              "the topic's authority has ", found->second.admitted ? "evicted" : "refused",
              " this subscriber", reason.empty() ? "" : ": ", Absl(reason)))});
}

}  // namespace mirrorbus::broker
