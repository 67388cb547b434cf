#include "brokers/gate.h"

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kMaxReasonBytes = 1024;

}  // namespace

void Gate::Count(const Subscription& subscription, int change) {
  if (subscription.takeover) return;
  subscribers_ += change;
  credential_bytes_ += change * static_cast<int64_t>(subscription.credential.size());
  if (subscription.maps) want_maps_ += change;
  if (subscription.says_claimed) say_claimed_ += change;
}

void Gate::Add(Subscription subscription) {
  const uint64_t ticket = ++last_ticket_;
  tickets_[subscription.seat.key()] = ticket;
  Count(subscription, 1);
  const Entry& entry = entries_[ticket] = {std::move(subscription)};
  if (judge_ && Applies(entry)) Apply(ticket, entry.subscription);
  Place(ticket);
}

void Gate::Remove(Seat seat, bool deliberate) {
  const auto ticket = tickets_.extract(seat.key());
  if (!ticket) return;
  const auto entry = entries_.extract(ticket.mapped());
  Count(entry.mapped().subscription, -1);
  audience_.Remove(seat, deliberate);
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
  const bool barred = conditions_.admits && Applies(entry) && !entry.admitted;
  if (entry.inside) {
    if (barred) audience_.Suspend(subscription.seat);
    entry.inside = !barred;
    return;
  }
  if (barred || conditions_.loading || (subscription.takeover && !conditions_.takeover_ready))
    return;
  if (const auto refusal = CheckClient(subscription)) return Refuse(subscription.seat, *refusal);
  if (const auto twin = audience_.SeatOf(subscription.wish.client)) {
    Remove(*twin, /*deliberate=*/false);
    twin->peer->End(twin->channel,
                    absl::AbortedError("another mirror has joined with this client's token"));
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
