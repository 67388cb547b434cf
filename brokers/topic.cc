#include "brokers/topic.h"

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {

Topic::Topic(std::string name, size_t history_bytes, uint32_t seed, Observer& observer)
    : name_(std::move(name)), seed_(seed), observer_(observer), source_(history_bytes) {
  Clear();
}

void Topic::Clear() {
  source_.Reset(nullptr);
  replica_ = std::make_shared<sync::Replica>(static_cast<sync::Replica::Listener&>(*this),
                                             /*hold_on_gap=*/true, seed_);
  Announce();
}

std::unique_ptr<fb::TopicEntryT> Topic::Entry() const {
  auto entry = std::make_unique<fb::TopicEntryT>();
  entry->name = name_;
  entry->gone = !listed();
  entry->has_publisher = has_publisher();
  entry->subscribers = subscribers_.size();
  if (const state::Store* store = replica_->store()) {
    for (const schema::TypePtr& type : store->origin().types) entry->types.push_back(type->name);
    entry->commit = store->head.commit;
    entry->entities = store->entities();
  }
  return entry;
}

void Topic::Subscribe(Seat seat, Duration min_interval) {
  subscribers_.push_back(
      {seat, &seat.peer->link.AddFeed(seat.channel, source_, ++last_feed_, min_interval)});
  Tell(subscribers_.back());
}

void Topic::Publish(const Claim& claim, Time now) {
  const Claims::Decisions decisions = claims_.Add(claim, now);
  Carry(decisions, now);
  const bool waiting = !decisions.granted && claim.seat.peer->topics.contains(claim.seat.channel);
  if (waiting && claim.if_taken == fb::IfTaken::Standby)
    claim.seat.peer->Post(fb::ClaimT{.channel = claim.seat.channel});
  OnTimer(now);
}

void Topic::Leave(Seat seat, Time now) {
  seat.peer->link.RemoveFeed(seat.channel);
  std::erase_if(subscribers_,
                [seat](const Subscriber& subscriber) { return subscriber.seat == seat; });
  Carry(claims_.Withdraw(seat, now), now);
}

void Topic::OnTimer(Time now) {
  Carry(claims_.OnTimer(now), now);
  // Only a send shows whether the holder's connection has closed.
  if (has_publisher() && Deadline(now) != wire::kNever) {
    claims_.holder()->seat.peer->link.Ping();
    claims_.holder()->seat.peer->Wake();
  }
}

void Topic::Carry(const Claims::Decisions& decisions, Time now) {
  const std::string topic = absl::StrCat("topic \"", name_, "\"");
  if (decisions.ousted) {
    decisions.ousted->peer->replicas.Remove(decisions.ousted->channel);
    replica_->GoOffline();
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
    observer_.Log(absl::StrCat(topic, " has a publisher"));
  }
  Announce();
}

void Topic::WakeSubscribers() {
  for (const Subscriber& subscriber : subscribers_) {
    subscriber.seat.peer->link.WakeFeed(subscriber.seat.channel);
    subscriber.seat.peer->Wake();
  }
}

void Topic::OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  if (!source_.ready()) return;  // OnStepped will start it afresh.
  source_.Advance(changes, &frame, now);
  uint64_t oldest = UINT64_MAX;
  for (const Subscriber& subscriber : subscribers_)
    oldest = std::min(oldest, subscriber.feed->oldest_base());
  source_.TrimTo(oldest);
  WakeSubscribers();
}

void Topic::OnDisturbed() { source_.Reset(nullptr); }

void Topic::OnReplaced(const state::Store*) { source_.Reset(nullptr); }

void Topic::OnStepped() {
  if (!source_.ready() && replica_->intact()) {
    source_.Reset(replica_->store());
    WakeSubscribers();
  }
  Announce();
}

uint64_t Topic::served_epoch() const { return source_.ready() ? source_.head().epoch : 0; }

void Topic::Tell(const Subscriber& subscriber) {
  subscriber.seat.peer->Post(fb::ServingT{.channel = subscriber.seat.channel,
                                          .epoch = served_epoch(),
                                          .has_publisher = has_publisher(),
                                          .last_frame = subscriber.feed->last_frame()});
}

void Topic::Announce() {
  if (served_epoch() == told_epoch_ && has_publisher() == told_has_publisher_ &&
      listed() == told_listed_)
    return;
  told_epoch_ = served_epoch();
  told_has_publisher_ = has_publisher();
  told_listed_ = listed();
  for (const Subscriber& subscriber : subscribers_) Tell(subscriber);
  observer_.OnListingChanged(*this);
}

}  // namespace mirrorbus::broker
