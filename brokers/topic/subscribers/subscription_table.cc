#include "brokers/topic/subscribers/subscription_table.h"

#include "schemas/invariant.h"

namespace mirrorbus::broker {

void SubscriptionTable::Count(const Subscription& subscription, int change) {
  if (subscription.takeover || subscription.request.stream) return;
  count_ += change;
  credential_bytes_ += change * static_cast<int64_t>(subscription.credential_bytes());
  if (subscription.maps) want_maps_ += change;
  if (subscription.says_claimed) say_claimed_ += change;
  MB_INVARIANT(want_maps_ <= count_ && say_claimed_ <= count_);
  MB_INVARIANT(count_ != 0 || credential_bytes_ == 0);
}

const Subscription* SubscriptionTable::Find(ChannelId id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second.subscription;
}

const Subscription* SubscriptionTable::FindServed(ChannelId id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() || !found->second.served ? nullptr : &found->second.subscription;
}

uint64_t SubscriptionTable::PendingWith(ChannelId id, const fb::Inputs& inputs, uint64_t limit) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || wire::EntriesOf(inputs).empty()) return 0;
  OpenSubscription& entry = found->second;
  if (const auto most = entry.pending.MostWith(inputs); most && *most <= limit) return *most;
  const std::optional<ClientId> client = entry.subscription.request.client;
  return entry.pending.CountWith(inputs, entry.served && client
                                             ? subscribers_.LastTaken(*client, inputs.log())
                                             : std::nullopt);
}

void SubscriptionTable::Add(Subscription subscription) {
  const ChannelId id = subscription.id;
  MB_INVARIANT(!entries_.contains(id));
  OpenSubscription& entry = entries_[id] = {std::move(subscription), ++last_ticket_};
  by_ticket_[entry.ticket] = &entry;
  Count(entry.subscription, 1);
  admission_.Add(entry.ticket, entry.subscription);
  if (forwarder_ != nullptr) return forwarder_->OnAdded(entry.subscription);
  admission_.AskForVerdicts(entry.ticket);
  Place(entry);
}

void SubscriptionTable::Remove(ChannelId id, bool deliberate) {
  const auto node = entries_.extract(id);
  if (!node) return;
  const OpenSubscription& entry = node.mapped();
  by_ticket_.erase(entry.ticket);
  postponed_.erase(entry.ticket);
  Count(entry.subscription, -1);
  if (entry.served) subscribers_.Remove(entry.subscription, deliberate);
  if (forwarder_ != nullptr) forwarder_->OnRemoved(id, deliberate);
  admission_.Remove(entry.ticket);
}

void SubscriptionTable::Refuse(ChannelId id, const Refusal& refusal) {
  if (!entries_.contains(id)) return;
  Remove(id, /*deliberate=*/true);
  effects_.Refuse(id, refusal);
}

void SubscriptionTable::RefuseIf(
    const std::function<std::optional<Refusal>(const Subscription&)>& check) {
  for (auto it = by_ticket_.begin(); it != by_ticket_.end();) {
    const Subscription& subscription = (it++)->second->subscription;
    if (const auto refusal = check(subscription)) Refuse(subscription.id, *refusal);
  }
}

void SubscriptionTable::Reopen(ChannelId id) {
  // Only relays and publishers act on a Reopen note.
  const bool by_note = Find(id)->relayed() || Find(id)->takeover;
  Remove(id, /*deliberate=*/false);
  effects_.Add(id, effect::ReopenSubscription{by_note});
}

void SubscriptionTable::ReopenTakeovers() {
  for (auto it = by_ticket_.begin(); it != by_ticket_.end();) {
    const Subscription& subscription = (it++)->second->subscription;
    if (subscription.takeover) Reopen(subscription.id);
  }
}

void SubscriptionTable::SetView(ChannelId id, state::TieredCells cells) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  found->second.subscription.request.SetView(cells);
  subscribers_.SetView(id, std::move(cells));
  if (forwarder_ != nullptr) forwarder_->OnView(id);
}

void SubscriptionTable::SetMinInterval(ChannelId id, Duration min_interval) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  found->second.subscription.min_interval = min_interval;
  subscribers_.SetMinInterval(id, min_interval);
}

void SubscriptionTable::SetCredential(ChannelId id, std::vector<uint8_t> credential) {
  OpenSubscription& entry = entries_.at(id);
  Count(entry.subscription, -1);
  entry.subscription.credential = std::move(credential);
  Count(entry.subscription, 1);
  if (forwarder_ != nullptr) return forwarder_->OnCredential(id);
  admission_.AskForVerdicts(entry.ticket);
}

void SubscriptionTable::ForgetClaims() {
  for (auto& [id, entry] : entries_) entry.subscription.says_claimed = false;
  say_claimed_ = 0;
}

std::optional<Refusal> SubscriptionTable::CheckClientId(const Subscription& subscription) const {
  const std::optional<ClientId> client = subscription.request.client;
  if (!client || subscribers_.MayUseClientId(*client, subscription.user())) return std::nullopt;
  return Refusal{Reason::kClientId,
                 absl::AlreadyExistsError("this client id belongs to another user")};
}

void SubscriptionTable::CheckClientIds() {
  RefuseIf([this](const Subscription& subscription) { return CheckClientId(subscription); });
}

void SubscriptionTable::Suspend(OpenSubscription& entry) {
  if (!std::exchange(entry.served, false)) return;
  Count(entry.subscription, -1);
  subscribers_.Suspend(entry.subscription);
  Count(entry.subscription, 1);
}

void SubscriptionTable::SuspendAll() {
  readiness_.reset();
  admission_.ForgetVerdicts();
  for (const auto& [ticket, entry] : by_ticket_) Suspend(*entry);
}

void SubscriptionTable::SetForwarder(Forwarder* forwarder) {
  MB_INVARIANT(!readiness_);
  forwarder_ = forwarder;
  for (const auto& [ticket, entry] : by_ticket_) {
    entry->subscription.replayed = true;
    if (forwarder != nullptr) forwarder->OnAdded(entry->subscription);
  }
}

void SubscriptionTable::SetReadiness(Readiness readiness) {
  if (std::exchange(readiness_, readiness) == readiness) return;
  using Decider = SubscriberAdmission::Decider;
  admission_.SetDecider(readiness.authority_admits ? Decider::kAuthority : Decider::kNobody);
  PlaceAll();
}

void SubscriptionTable::SetService(const ServiceTerms& terms) {
  if (admission_.SetService(terms)) PlaceAll();
}

void SubscriptionTable::OnHomeVerdict(ChannelId id, bool admitted) {
  OpenSubscription& entry = entries_.at(id);
  admission_.OnHomeVerdict(entry.ticket, admitted);
  Place(entry);
}

void SubscriptionTable::Apply(const std::optional<SubscriberAdmission::Decision>& decision) {
  if (!decision) return;
  OpenSubscription& entry = *by_ticket_.at(decision->ticket);
  decision->refusal ? Refuse(entry.subscription.id, *decision->refusal) : Place(entry);
}

void SubscriptionTable::Place(OpenSubscription& entry) {
  const Subscription& subscription = entry.subscription;
  if (admission_.StateOf(entry.ticket) != SubscriberAdmission::AdmissionState::kAdmitted)
    return Suspend(entry);
  const Readiness topic = readiness_.value_or(Readiness{.takeover_ready = true});
  if (entry.served || topic.loading || (subscription.takeover && !topic.takeover_ready)) return;
  if (subscribers_.Postpones() || (!postponed_.empty() && *postponed_.begin() < entry.ticket)) {
    postponed_.insert(entry.ticket);
    return subscribers_.offloader().AskForTurn();
  }
  if (const auto refusal = CheckClientId(subscription)) return Refuse(subscription.id, *refusal);
  if (const Subscription* other = subscribers_.OfClient(subscription.request.client)) {
    const ChannelId other_id = other->id;
    // A relay may speak late for a mirror that has moved on, so the later need not be the live one.
    if (other->opener == subscription.opener && (other->relayed() || subscription.relayed())) {
      Reopen(other_id);
    } else if (subscription.replayed) {
      // Only a mirror that is still there may evict another. If this one is, it asks afresh.
      return Reopen(subscription.id);
    } else {
      Remove(other_id, /*deliberate=*/false);
      effects_.End(other_id,
                   absl::AbortedError("another mirror has joined with this client's token"));
    }
  }
  entry.served = true;
  subscribers_.Add(subscription, entry.ticket);
}

void SubscriptionTable::PlacePostponed() {
  while (!postponed_.empty() && !subscribers_.Postpones())
    Place(*by_ticket_.at(postponed_.extract(postponed_.begin()).value()));
}

void SubscriptionTable::PlaceAll() {
  // Placing one subscription can end another.
  for (auto it = by_ticket_.begin(); it != by_ticket_.end();) {
    const uint64_t ticket = it->first;
    Place(*it->second);
    it = by_ticket_.upper_bound(ticket);
  }
}

}  // namespace mirrorbus::broker
