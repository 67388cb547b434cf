#include "brokers/topic/subscribers/subscriber_admission.h"

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {
namespace {

// A user of the configuration may be many people, such as all guests, so it counts by session.
// Empty for one that cannot be told from others, or has every right.
std::string VisitorOf(const ClientSession& peer, const Requester& asker) {
  if (asker.claims) return absl::StrCat("user ", asker.user);
  return asker.relayed() || asker.user.empty() ? "" : absl::StrCat(peer.link.session());
}

fb::ApplicantT ApplicantOf(const Subscription& subscription, Seat judge, uint64_t ticket) {
  return {.channel = judge.channel,
          .ticket = ticket,
          .user = subscription.user(),
          .client = static_cast<uint64_t>(subscription.wish.client.value_or(ClientId{})),
          .credential = subscription.credential,
          .claims = subscription.asker.claims_json()};
}

}  // namespace

fb::VerdictT PassedOn(const fb::Verdict& verdict, uint32_t channel) {
  return {.channel = channel,
          .ticket = verdict.ticket(),
          .admit = verdict.admit(),
          .reason = std::string(
              wire::Text(verdict.reason()).substr(0, SubscriberAdmission::kMaxReasonBytes)),
          .topic = std::string(wire::Text(verdict.topic()).substr(0, 256))};
}

bool SubscriberAdmission::HasCleared(const ClientSession& peer, const Requester& asker) const {
  return cleared_.contains(VisitorOf(peer, asker));
}

void SubscriberAdmission::SetCleared(Entry& entry, bool cleared) {
  if (std::exchange(entry.cleared, cleared) == cleared) return;
  const std::string visitor = VisitorOf(*entry.subscription.seat.peer, entry.subscription.asker);
  if (visitor.empty()) return;
  cleared_changed_ = true;
  if (cleared) {
    ++cleared_[visitor];
  } else if (--cleared_[visitor] == 0) {
    cleared_.erase(visitor);
  }
}

void SubscriberAdmission::Count(const Subscription& subscription, int change) {
  if (subscription.takeover || subscription.wish.stream) return;
  subscribers_ += change;
  credential_bytes_ += change * static_cast<int64_t>(subscription.credential_bytes());
  if (subscription.maps) want_maps_ += change;
  if (subscription.says_claimed) say_claimed_ += change;
}

const Subscription* SubscriberAdmission::Find(Seat seat) const {
  const auto ticket = tickets_.find(seat.key());
  return ticket == tickets_.end() ? nullptr : &entries_.at(ticket->second).subscription;
}

uint64_t SubscriberAdmission::PendingWith(Seat seat, const fb::Inputs& inputs) {
  const auto ticket = tickets_.find(seat.key());
  if (ticket == tickets_.end() || wire::EntriesOf(inputs).empty()) return 0;
  return entries_.at(ticket->second)
      .pending.CountWith(inputs, audience_.TakenOf(seat, inputs.log()));
}

void SubscriberAdmission::Add(Subscription subscription) {
  const uint64_t ticket = ++last_ticket_;
  tickets_[subscription.seat.key()] = ticket;
  Count(subscription, 1);
  const Entry& entry = entries_[ticket] = {std::move(subscription)};
  if (Applies(entry)) ++unscreened_;
  if (warden_ != nullptr) return warden_->OnAdded(entry.subscription);
  ApplyToService(ticket, entry);
  Apply(ticket, entry);
  Place(ticket);
}

void SubscriberAdmission::Remove(Seat seat, bool deliberate) {
  const auto ticket = tickets_.extract(seat.key());
  if (!ticket) return;
  auto entry = entries_.extract(ticket.mapped());
  postponed_.erase(entry.key());
  Count(entry.mapped().subscription, -1);
  SetCleared(entry.mapped(), false);
  if (Applies(entry.mapped()) && !entry.mapped().screened) --unscreened_;
  if (service_.judge) WithdrawFromService(*service_.judge, entry.key(), entry.mapped());
  audience_.Remove(seat, deliberate);
  if (warden_ != nullptr) warden_->OnRemoved(seat, deliberate);
  if (judge_ && Applies(entry.mapped()))
    judge_->peer->Post(
        fb::ApplicantT{.channel = judge_->channel, .ticket = entry.key(), .gone = true});
}

void SubscriberAdmission::Refuse(Seat seat, const Refusal& refusal) {
  if (!tickets_.contains(seat.key())) return;
  Remove(seat, /*deliberate=*/true);
  seat.peer->Refuse(seat.channel, refusal);
}

void SubscriberAdmission::RefuseIf(
    const std::function<std::optional<Refusal>(const Subscription&)>& judge) {
  for (auto it = entries_.begin(); it != entries_.end();) {
    const Subscription& subscription = (it++)->second.subscription;
    if (const auto refusal = judge(subscription)) Refuse(subscription.seat, *refusal);
  }
}

void SubscriberAdmission::ForgetClaims() {
  for (auto& [ticket, entry] : entries_) entry.subscription.says_claimed = false;
  say_claimed_ = 0;
}

void SubscriberAdmission::SetView(Seat seat, state::CellSet cells) {
  const auto ticket = tickets_.find(seat.key());
  if (ticket == tickets_.end()) return;
  entries_.at(ticket->second).subscription.wish.view = cells;
  audience_.SetView(seat, std::move(cells));
  if (warden_ != nullptr) warden_->OnView(seat);
}

void SubscriberAdmission::SetMinInterval(Seat seat, Duration min_interval) {
  const auto ticket = tickets_.find(seat.key());
  if (ticket == tickets_.end()) return;
  entries_.at(ticket->second).subscription.min_interval = min_interval;
  audience_.SetMinInterval(seat, min_interval);
}

void SubscriberAdmission::SetCredential(Seat seat, std::vector<uint8_t> credential) {
  const uint64_t ticket = tickets_.at(seat.key());
  Entry& entry = entries_.at(ticket);
  Count(entry.subscription, -1);
  entry.subscription.credential = std::move(credential);
  Count(entry.subscription, 1);
  if (warden_ != nullptr) return warden_->OnCredential(seat);
  ApplyToService(ticket, entry);
  Apply(ticket, entry);
}

void SubscriberAdmission::Recall(Seat seat) {
  // An ordinary subscriber need not know the note, so it loses its session.
  const bool by_note = Find(seat)->rider() || Find(seat)->takeover;
  Remove(seat, /*deliberate=*/false);
  seat.peer->topics.erase(seat.channel);
  seat.peer->takeovers.erase(seat.channel);
  if (by_note) return seat.peer->Post(fb::ReopenT{.channel = seat.channel});
  seat.peer->Reset();
}

void SubscriberAdmission::RecallTakeovers() {
  for (auto it = entries_.begin(); it != entries_.end();) {
    const Subscription& subscription = (it++)->second.subscription;
    if (subscription.takeover) Recall(subscription.seat);
  }
}

void SubscriberAdmission::Suspend(Entry& entry) {
  if (!std::exchange(entry.inside, false)) return;
  Count(entry.subscription, -1);
  audience_.Suspend(entry.subscription);
  Count(entry.subscription, 1);
}

void SubscriberAdmission::Expel() {
  for (auto& [ticket, entry] : entries_) {
    entry.admitted = false;
    SetCleared(entry, false);
    Suspend(entry);
  }
}

void SubscriberAdmission::SetWarden(Warden* warden) {
  warden_ = warden;
  conditions_.reset();
  for (auto& [ticket, entry] : entries_) {
    entry.subscription.replayed = true;
    if (warden != nullptr) warden->OnAdded(entry.subscription);
  }
}

void SubscriberAdmission::Admit(Seat seat, bool admitted) {
  const uint64_t ticket = tickets_.at(seat.key());
  entries_.at(ticket).admitted = admitted;
  Place(ticket);
}

std::optional<Refusal> SubscriberAdmission::CheckClient(const Subscription& subscription) const {
  if (!subscription.wish.client || audience_.MayBe(*subscription.wish.client, subscription.user()))
    return std::nullopt;
  return Refusal{Reason::kClientId,
                 absl::AlreadyExistsError("this client id belongs to another user")};
}

void SubscriberAdmission::CheckClients() {
  RefuseIf([this](const Subscription& subscription) { return CheckClient(subscription); });
}

void SubscriberAdmission::Place(uint64_t ticket) {
  Entry& entry = entries_.at(ticket);
  const Subscription& subscription = entry.subscription;
  const Conditions now = conditions_.value_or(Conditions{.takeover_ready = true});
  const bool barred =
      AwaitsService(entry) || (!entry.admitted && (!conditions_ || (now.admits && Applies(entry))));
  SetCleared(entry, !barred);
  if (barred) return Suspend(entry);
  if (entry.inside || now.loading || (subscription.takeover && !now.takeover_ready)) return;
  if (audience_.Postpones() || (!postponed_.empty() && *postponed_.begin() < ticket)) {
    postponed_.insert(ticket);
    return audience_.offloader().AskForTurn();
  }
  if (const auto refusal = CheckClient(subscription)) return Refuse(subscription.seat, *refusal);
  if (const Subscription* twin = audience_.OfClient(subscription.wish.client)) {
    const Seat seat = twin->seat;
    // A relay may speak late for a mirror that has moved on, so the later need not be the live one.
    if (twin->opener == subscription.opener && (twin->rider() || subscription.rider())) {
      Recall(seat);
    } else if (subscription.replayed) {
      // Only a mirror that is still there may evict another. If this one is, it asks afresh.
      return Recall(subscription.seat);
    } else {
      Remove(seat, /*deliberate=*/false);
      seat.peer->End(seat.channel,
                     absl::AbortedError("another mirror has joined with this client's token"));
    }
  }
  entry.inside = true;
  audience_.Add(subscription, ticket);
}

void SubscriberAdmission::PlacePostponed() {
  while (!postponed_.empty() && !audience_.Postpones())
    Place(postponed_.extract(postponed_.begin()).value());
}

void SubscriberAdmission::Set(Conditions conditions) {
  if (std::exchange(conditions_, conditions) != conditions) PlaceAll();
}

void SubscriberAdmission::PlaceAll() {
  // Placing one can end another.
  for (auto it = entries_.begin(); it != entries_.end();) {
    const uint64_t ticket = it->first;
    Place(ticket);
    it = entries_.upper_bound(ticket);
  }
}

void SubscriberAdmission::Apply(uint64_t ticket, const Entry& entry) const {
  if (judge_ && Applies(entry) && !AwaitsService(entry))
    judge_->peer->Post(ApplicantOf(entry.subscription, *judge_, ticket));
}

void SubscriberAdmission::ApplyToService(uint64_t ticket, const Entry& entry) const {
  if (!service_.judge || !Applies(entry)) return;
  fb::ApplicantT applicant =
      ApplicantOf(entry.subscription, *service_.judge, service_tickets_from_ + ticket);
  applicant.topic = topic_;
  service_.judge->peer->Post(std::move(applicant));
}

void SubscriberAdmission::WithdrawFromService(Seat service, uint64_t ticket,
                                              const Entry& entry) const {
  if (!Applies(entry) || !service.peer->serves.contains(service.channel)) return;
  service.peer->Post(fb::ApplicantT{.channel = service.channel,
                                    .ticket = service_tickets_from_ + ticket,
                                    .gone = true,
                                    .topic = topic_});
}

void SubscriberAdmission::SetJudge(std::optional<Seat> judge) {
  judge_ = judge;
  if (!judge) return;
  for (const auto& [ticket, entry] : entries_) Apply(ticket, entry);
}

void SubscriberAdmission::SetService(const ServiceTerms& terms) {
  const ServiceTerms former = std::exchange(service_, terms);
  if (former.judge == terms.judge && former.admits == terms.admits) return;
  for (auto& [ticket, entry] : entries_) {
    if (former.judge != terms.judge) {
      if (former.judge) WithdrawFromService(*former.judge, ticket, entry);
      ApplyToService(ticket, entry);
    }
    if (!former.admits || terms.admits) continue;
    if (std::exchange(entry.screened, false)) {
      ++unscreened_;
    } else {
      Apply(ticket, entry);
    }
  }
  if (former.admits != terms.admits) PlaceAll();
}

void SubscriberAdmission::RefuseByVerdict(const Entry& entry, const char* judge, bool evicted,
                                          const fb::Verdict& verdict) {
  const std::string_view reason = wire::Text(verdict.reason()).substr(0, kMaxReasonBytes);
  Refuse(
      entry.subscription.seat,
      {Reason::kNotAdmitted, absl::PermissionDeniedError(absl::StrCat(
                                 "the topic's ", judge, " has ", evicted ? "evicted" : "refused",
                                 " this subscriber", reason.empty() ? "" : ": ", Absl(reason)))});
}

void SubscriberAdmission::OnVerdict(Seat from, const fb::Verdict& verdict) {
  const auto found = entries_.find(verdict.ticket());
  if (from != judge_ || found == entries_.end() || !Applies(found->second)) return;
  Entry& entry = found->second;
  if (!verdict.admit()) return RefuseByVerdict(entry, "authority", entry.admitted, verdict);
  entry.admitted = true;
  Place(verdict.ticket());
}

void SubscriberAdmission::OnServiceVerdict(Seat from, const fb::Verdict& verdict) {
  const uint64_t ticket = verdict.ticket() - service_tickets_from_;
  const auto found = entries_.find(ticket);
  if (from != service_.judge || found == entries_.end() || !Applies(found->second)) return;
  Entry& entry = found->second;
  if (!verdict.admit()) return RefuseByVerdict(entry, "service", entry.screened, verdict);
  if (std::exchange(entry.screened, true)) return;
  --unscreened_;
  Apply(ticket, entry);
  Place(ticket);
}

}  // namespace mirrorbus::broker
