#include "brokers/topic.h"

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {

Topic::Topic(std::string name, size_t history_bytes, uint32_t seed, Observer& observer)
    : name_(std::move(name)), seed_(seed), observer_(observer), source_(history_bytes) {
  Clear();
}

void Topic::Clear() {
  audience_.StopServing();
  replica_ = std::make_shared<sync::Replica>(static_cast<sync::Replica::Listener&>(*this),
                                             /*hold_on_gap=*/true, seed_);
  Announce();
}

std::unique_ptr<fb::TopicEntryT> Topic::Entry() const {
  auto entry = std::make_unique<fb::TopicEntryT>();
  entry->name = name_;
  entry->gone = !listed();
  entry->has_publisher = has_publisher();
  entry->subscribers = audience_.size();
  if (const state::Store* store = replica_->store()) {
    for (const schema::TypePtr& type : store->origin().types) entry->types.push_back(type->name);
    entry->commit = store->head.commit;
    entry->entities = store->entities();
  }
  return entry;
}

void Topic::Subscribe(Seat seat, const fb::Subscribe& subscribe) {
  if (subscribe.everything() && replica_->store() != nullptr && !replica_->intact()) {
    return seat.peer->End(
        seat.channel, absl::DataLossError(
                          "the broker's copy of the topic is damaged, so it cannot be taken over"));
  }
  audience_.Add(seat, subscribe, has_publisher() && claims_.holder()->seat.peer == seat.peer);
}

void Topic::Publish(const Claim& claim, Time now) {
  if (claim.epoch == 0)
    return claim.seat.peer->End(claim.seat.channel,
                                absl::InvalidArgumentError("an epoch is never 0"));
  const Claims::Decisions decisions = claims_.Add(claim, now);
  Carry(decisions, now);
  const bool waiting = !decisions.granted && claim.seat.peer->topics.contains(claim.seat.channel);
  if (waiting && claim.if_taken == fb::IfTaken::Standby)
    claim.seat.peer->Post(fb::ClaimT{.channel = claim.seat.channel});
  if (waiting) ProbeHolder();
}

void Topic::Leave(Seat seat, bool deliberate, Time now) {
  audience_.Remove(seat, deliberate);
  Carry(claims_.Withdraw(seat, now), now);
}

void Topic::OnTimer(Time now) {
  Carry(claims_.OnTimer(now), now);
  if (Deadline(now) != wire::kNever) ProbeHolder();
}

// Only a send shows whether its connection has closed.
void Topic::ProbeHolder() {
  if (!has_publisher()) return;
  claims_.holder()->seat.peer->link.Ping();
  claims_.holder()->seat.peer->Wake();
}

void Topic::Carry(const Claims::Decisions& decisions, Time now) {
  const std::string topic = absl::StrCat("topic \"", name_, "\"");
  if (decisions.ousted) {
    decisions.ousted->peer->replicas.Remove(decisions.ousted->channel);
    replica_->GoOffline();
    audience_.SetAuthority(std::nullopt);
    observer_.Log(absl::StrCat(topic, " lost its publisher"));
  }
  for (const auto& [seat, refusal] : decisions.refused) {
    const absl::Status status =
        refusal == Claims::Refusal::kTaken
            ? absl::AlreadyExistsError(topic + " already has a publisher")
        : refusal == Claims::Refusal::kSuperseded
            ? absl::AbortedError("another publisher has superseded this one on " + topic)
            : absl::ResourceExhaustedError(
                  absl::StrCat(topic, " already has ", Claims::kMaxWaiting, " publishers waiting"));
    seat.peer->End(seat.channel, status);
    observer_.Log(absl::StrCat("refused a publisher: ", status.message()));
  }
  if (decisions.granted) {
    const Claim& holder = *claims_.holder();
    holder.seat.peer->Post(fb::ClaimT{
        .channel = holder.seat.channel, .granted = true, .displaced = decisions.displaced});
    replica_->Follow(holder.epoch, 0, now);
    holder.seat.peer->replicas.Add(holder.seat.channel, replica_);
    if (holder.authority) audience_.SetAuthority(holder.seat);
    observer_.Log(absl::StrCat(topic, " has a publisher"));
  }
  Announce();
}

void Topic::OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  // Otherwise OnStepped will start it afresh.
  if (source_.ready()) audience_.Advance(frame, changes, now);
}

void Topic::OnDisturbed() { audience_.StopServing(); }

void Topic::OnReplaced(const state::Store*) { audience_.StopServing(); }

void Topic::OnStepped() {
  if (!source_.ready() && replica_->intact()) audience_.Serve(*replica_->store());
  Announce();
}

uint64_t Topic::served_epoch() const { return source_.ready() ? source_.head().epoch : 0; }

void Topic::Announce() {
  const uint64_t publisher = has_publisher() ? claims_.holder()->epoch : 0;
  if (served_epoch() == told_epoch_ && publisher == told_publisher_ && listed() == told_listed_)
    return;
  told_epoch_ = served_epoch();
  told_publisher_ = publisher;
  told_listed_ = listed();
  audience_.Announce(told_epoch_, told_publisher_);
  observer_.OnListingChanged(*this);
}

}  // namespace mirrorbus::broker
