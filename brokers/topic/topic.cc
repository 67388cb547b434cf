#include "brokers/topic/topic.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "schemas/invariant.h"

namespace mirrorbus::broker {

Topic::Topic(std::string name, std::optional<storage::TopicRecord> stored,
             const TopicContext& context, Observer& observer, uint32_t seed)
    : name_(std::move(name)),
      context_(context),
      observer_(observer),
      seed_(seed),
      listed_(stored && stored->durable()) {
  MakeLocal({.stored = std::move(stored), .since = context.clock.start()});
}

void Topic::MakeLocal(LocalTopic::Tenure tenure) {
  local_ = std::make_unique<LocalTopic>(name_, context_, static_cast<TopicEvents&>(*this),
                                        subscriptions_, subscribers_, std::move(tenure), seed_);
  subscriptions_.SetForwarder(nullptr);
  local_->SetService(service_);
}

void Topic::Move(Home home, Uplink* uplink) {
  part().Dissolve();
  MB_INVARIANT(!subscribers_.serving());
  past_ = counters();
  local_.reset();
  remote_.reset();
  home_ = std::move(home);
  subscribers_.KeepFailoverHistory();
  if (home_.kind == HomeKind::kHere) {
    MakeLocal(
        {std::exchange(home_.stored, std::nullopt), home_.fence, context_.clock.At(context_.now)});
  } else {
    remote_ = std::make_unique<RemoteTopic>(name_, context_, static_cast<TopicEvents&>(*this),
                                            subscriptions_, subscribers_, uplink);
    subscriptions_.SetForwarder(remote_.get());
    subscriptions_.SetService({});
    ReviewListing(/*entry_changed=*/false);
  }
  MarkDirty();
}

void Topic::Subscribe(Subscription subscription) {
  if (!local_ || local_->CheckServable(subscription)) subscriptions_.Add(std::move(subscription));
}

void Topic::ForwardInputs(ChannelId id, const fb::Inputs& inputs) {
  subscribers_.OnInputs(id, inputs);
  const size_t limit = context_.options.limits.pending_writes;
  const uint64_t pending = subscriptions_.PendingWith(id, inputs, limit);
  if (pending <= limit) return part().ForwardInputs(id, inputs);
  subscriptions_.Refuse(id,
                        OverLimit(Reason::kPendingWrites, limit,
                                  absl::StrCat("this client has ", pending, " writes pending")));
  MarkDirty();
}

void Topic::Publish(PublisherRequest request) {
  if (request.note.epoch == 0) {
    context_.effects.Refuse(
        request.id, {Reason::kMalformed, absl::InvalidArgumentError("an epoch is never 0")});
  } else if (request.from_host() && !MayHost()) {
    context_.effects.End(request.id, absl::AbortedError("the topic is an application's"));
  } else {
    part().Publish(std::move(request));
  }
}

void Topic::Leave(ChannelId id, bool deliberate, Duration keep) {
  subscriptions_.Remove(id, deliberate);
  part().Leave(id, deliberate, keep);
}

void Topic::Refuse(ChannelId id, const Refusal& refusal) {
  context_.effects.Refuse(id, refusal);
  Leave(id, /*deliberate=*/true);
}

void Topic::SetService(const ServiceTerms& terms) {
  if (std::exchange(service_, terms) == terms) return;
  local_ ? local_->SetService(terms) : ReviewListing(/*entry_changed=*/false);
  MarkDirty();
}

void Topic::ProcessPending() {
  if (remote_) remote_->ProcessPending();
  subscribers_.ProcessPending();
}

void Topic::Sweep() {
  subscribers_.Sweep();
  part().Sweep();
}

void Topic::ReviewListing(bool entry_changed) {
  const bool listed = part().listed();
  if (std::exchange(listed_, listed) != listed || entry_changed) observer_.OnListingChanged(*this);
}

void Topic::OnStateReadable() {
  subscribers_.OnStateReadable();
  subscriptions_.PlacePostponed();
  MarkDirty();
}

void Topic::OnStateWritable() {
  if (local_) return local_->OnStateWritable();
  if (!busy()) subscribers_.OnStateWritable();
  ReviewListing(/*entry_changed=*/false);
}

}  // namespace mirrorbus::broker
