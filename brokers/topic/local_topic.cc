#include "brokers/topic/local_topic.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "brokers/common/builtins.h"
#include "brokers/common/limit_checks.h"
#include "brokers/topic/durable/continuity_check.h"
#include "schemas/invariant.h"

namespace mirrorbus::broker {

LocalTopic::LocalTopic(const std::string& name, const TopicContext& context, TopicEvents& events,
                       SubscriptionTable& subscriptions, SubscriberSet& subscribers, Tenure tenure,
                       uint32_t seed)
    : name_(name),
      context_(context),
      events_(events),
      subscriptions_(subscriptions),
      subscribers_(subscribers),
      fence_(tenure.fence),
      seed_(seed),
      election_(ClientTimeout(context.options), serving_now()) {
  ResetReplica();
  if (!tenure.stored) return;
  if (tenure.stored->published) election_.ExpectHolder(tenure.since);
  ownership_ = Ownership({tenure.stored->claimed, tenure.stored->admits});
  if (tenure.stored->durable()) {
    MakeDurable(std::move(tenure.stored));
  } else {
    stored_ownership_ = StoredOwnership(ownership_.own());
  }
}

// What is not stored by now never will be, and was never acked or shown to a subscriber.
void LocalTopic::Dissolve() {
  const effect::ReopenRequest reopen{name_};
  if (has_publisher()) {
    DetachHolder(holder().id);
    effects_.Add(holder().id, reopen);
  }
  for (const Candidate& candidate : election_.waiting()) effects_.Add(candidate.id, reopen);
  for (const ChannelId id : removers_) effects_.Add(id, reopen);
  subscriptions_.ReopenTakeovers();
  subscriptions_.SuspendAll();
  subscribers_.StopServing();
}

std::string LocalTopic::Describe() const { return absl::StrCat("topic \"", name_, "\""); }

bool LocalTopic::in_use() const {
  return !removers_.empty() || !election_.waiting().empty() || (has_publisher() && !hosted());
}

bool LocalTopic::at_rest() const {
  return election_.empty() && all_stored() && stored_ownership_.settled() &&
         !replica_->backlogged() && !replica_->Transferring(context_.now);
}

bool LocalTopic::vacant() const {
  return !ownership_.own().claimed && store() != nullptr && IsVacant(*store());
}

size_t LocalTopic::MemoryBytes() const {
  return (replica_->store() != nullptr ? replica_->store()->MemoryBytes() : 0) +
         (durable_ && store() != nullptr ? store()->MemoryBytes() : 0);
}

// It runs for every commit.
void LocalTopic::Update() {
  MB_INVARIANT(!welcomed_ || has_publisher());
  MB_INVARIANT(!durable_ || context_.has_storage);
  if (durable_) {
    durable_->CopyFreshness();
    durable_->SetOwnership(ownership_.own());
    durable_->SetPublished(has_publisher() ? !hosted() : election_.awaits_holder());
  } else {
    stored_ownership_.Set(ownership_.own());
  }
  if (durable_ ? durable_->has_job() : HasOwnershipJob()) events_.OnJobDue();
  const bool changed = subscribers_.Announce(
      {.epoch = subscribers_.serving() ? subscribers_.source().head().epoch : 0,
       .publishers_epoch = has_publisher() ? holder().note.epoch : 0,
       .claimed = ownership_.effective().claimed,
       .admits = ownership_.effective().admits,
       .trouble = storage_trouble_});
  subscriptions_.SetReadiness({.loading = stored() != nullptr && store() == nullptr,
                               .takeover_ready = welcomed_,
                               .authority_admits = ownership_.own().admits});
  events_.ReviewListing(changed);
}

void LocalTopic::Sweep() {
  if (!hosted() && subscribers_.authority().keeps_up())
    subscribers_.authority().SendLinks(subscribers_.TakeChangedLinks());
  if (HasOwnershipJob()) events_.OnJobDue();
  // A host's commits reach the replica at once, so the replica is fresh without a heartbeat.
  if (!hosted() || replica_->state() != MirrorState::kVerified) return;
  replica_->store()->freshness.as_of = context_.now;
  if (durable_) durable_->CopyFreshness();
}

// Each of these may start a heavy step, so those that a new commit would put off again go first.
void LocalTopic::OnStateWritable() {
  if (durable_) durable_->OnStateWritable([this](storage::Job& job) { Complete(job); });
  if (!offloader().busy()) subscribers_.OnStateWritable();
  if (welcomed_) {
    effects_.Add(holder().id, effect::WakeReplica{});
  } else if (replica_->backlogged()) {
    // The publisher has gone, so no session steps the replica.
    std::shared_ptr(replica_)->Step(context_.now);
    if (replica_->backlogged()) offloader().AskForTurn();
  }
  WelcomeHolder();
  Update();
}

// ---- Subscribers.

bool LocalTopic::CheckServable(const Subscription& subscription) const {
  if (durable_ && !durable_->damage().ok()) {
    effects_.Refuse(subscription.id, {Reason::kStorage, durable_->damage()});
    return false;
  }
  if (!subscription.takeover || durable_ || store() == nullptr || replica_->intact()) return true;
  effects_.End(
      subscription.id,
      absl::DataLossError("the broker's copy of the topic is damaged, so it cannot be taken over"));
  return false;
}

void LocalTopic::SetService(const ServiceTerms& terms) {
  ownership_.SetService(terms.flags);
  subscriptions_.SetService(terms);
  Update();
}

void LocalTopic::OnVerdict(ChannelId id, const fb::Verdict& verdict) {
  subscriptions_.OnAuthorityVerdict(id, verdict);
  events_.MarkDirty();
}

void LocalTopic::ForwardInputs(ChannelId id, const fb::Inputs& inputs) {
  if (const Subscription* subscription = subscriptions_.FindServed(id))
    subscribers_.authority().ForwardInputs(*subscription, inputs);
}

// ---- Publishers.

void LocalTopic::Publish(PublisherRequest request) {
  const ChannelId id = request.id;
  if (request.note.durable && !context_.has_storage) {
    return effects_.Refuse(
        id, {Reason::kStorage,
             absl::FailedPreconditionError(Describe() +
                                           " cannot be durable: the broker has no storage "
                                           "(start it with a data folder, or without --memory)")});
  }
  request.from_host() ? election_.StopAwaitingHolder() : EndHost();
  request.note.durable |= request.note.maps && context_.has_storage;
  // Once a newcomer's state is stored, or on its way there, a former holder's cannot follow it.
  const bool may_reclaim = (all_stored() || !welcomed_) &&
                           (stored() == nullptr || stored()->epoch == request.note.epoch);
  Apply(election_.Add({std::move(request), ownership_.served(), may_reclaim}, serving_now()));
  const std::deque<Candidate>& waiting = election_.waiting();
  if (waiting.empty() || waiting.back().id != id) return;
  if (waiting.back().note.if_taken == fb::IfTaken::Standby)
    effects_.Post(id, fb::ClaimT{.granted = false});
  ProbeHolder();
}

void LocalTopic::Leave(ChannelId id, bool deliberate, Duration keep) {
  std::erase(removers_, id);
  if (has_publisher() && holder().id == id) ownership_.OnHolderLeft(deliberate);
  Apply(election_.Withdraw(id, keep, serving_now()));
}

void LocalTopic::RefusePublisher(ChannelId id, const Refusal& refusal) {
  effects_.Refuse(id, refusal);
  Leave(id, /*deliberate=*/true, {});
}

void LocalTopic::RefusePublishersIf(const PublisherCheck& check) {
  // The holder goes last, so that the topic passes to no candidate that is about to be refused.
  std::deque<Candidate> candidates = election_.waiting();
  if (has_publisher()) candidates.push_back(holder());
  for (const Candidate& candidate : candidates) {
    if (const auto refusal = check(candidate)) RefusePublisher(candidate.id, *refusal);
  }
}

void LocalTopic::OnTimer() {
  Apply(election_.OnTimer(serving_now()));
  if (Deadline() != wire::kNever) ProbeHolder();
}

Time LocalTopic::Deadline() const {
  const Time deadline = election_.Deadline(serving_now());
  return deadline == wire::kNever ? deadline : context_.now + (deadline - serving_now());
}

// Only a send shows whether the holder's connection has closed. A relay forwards the Recheck.
void LocalTopic::ProbeHolder() {
  if (!has_publisher()) return;
  if (holder().requester.relayed()) effects_.Post(holder().id, fb::RecheckT{});
  effects_.Add(holder().id, effect::Ping{});
}

void LocalTopic::DetachHolder(ChannelId id) {
  effects_.Add(id, effect::DetachReplica{});
  subscribers_.SetAuthority(std::nullopt);
  subscriptions_.SetAdmittingAuthority(std::nullopt);
  welcomed_ = false;
}

void LocalTopic::Apply(const PublisherElection::Decisions& decisions) {
  if (decisions.ousted) {
    DetachHolder(*decisions.ousted);
    replica_->GoOffline();
    replica_->DropReplies();
    if (replica_->backlogged()) offloader().AskForTurn();
    fault_.reset();
    ownership_.OnHolderLeft(/*deliberate=*/false);
    events_.Log(Describe() + " lost its publisher");
  }
  for (const auto& [id, rejection] : decisions.rejected) Reject(id, rejection);
  if (decisions.granted) displaced_ = decisions.displaced;
  WelcomeHolder();
  Update();
  events_.MarkDirty();
}

void LocalTopic::Reject(ChannelId id, PublisherElection::Rejection rejection) {
  const auto refuse = [&](absl::Status status) {
    effects_.Refuse(id, {Reason::kTopicTaken, std::move(status)});
  };
  switch (rejection) {
    case PublisherElection::Rejection::kTaken:
      return refuse(absl::AlreadyExistsError(Describe() + " already has a publisher"));
    case PublisherElection::Rejection::kSuperseded:
      return refuse(
          absl::AbortedError("another publisher has superseded this one on " + Describe()));
    case PublisherElection::Rejection::kTooManyWaiting:
      return refuse(absl::ResourceExhaustedError(absl::StrCat(
          Describe(), " already has ", PublisherElection::kMaxWaiting, " publishers waiting")));
    case PublisherElection::Rejection::kAskAgain:
      return effects_.Add(id, effect::ReopenRequest{name_});
  }
}

// The holder hears that it has the topic only once the state that it will continue from has all
// that its predecessor sent, and is stored.
void LocalTopic::WelcomeHolder() {
  if (!has_publisher() || welcomed_) return;
  if (offloader().busy() || replica_->backlogged()) return offloader().AskForTurn();
  if (!PrepareStorage()) return;
  welcomed_ = true;
  const ChannelId id = holder().id;
  effects_.Post(id, fb::ClaimT{.granted = true, .displaced = displaced_, .durable = durable()});
  // A host rejects single writes instead: refusing its commit would stop all its clients.
  replica_->SetLimits(hosted() ? wire::ReceiverLimits() : FrameLimits(context_.options.limits));
  replica_->Follow(holder().note.epoch, 0, context_.now);
  effects_.Add(id, effect::AttachReplica{replica_});
  Update();
  if (holder().note.authority) subscribers_.SetAuthority(id);
  if (holder().note.admits) subscriptions_.SetAdmittingAuthority(id);
  events_.Log(Describe() + " has a publisher");
}

// ---- Shared maps.

bool LocalTopic::MayHost() const {
  if (durable_ && (durable_->erasing() || !durable_->damage().ok())) return false;
  const auto is_builtin = [](const schema::TypePtr& type) { return IsBuiltinType(type->name); };
  const state::Store* held = replica_->store();
  return ownership_.MayHost(
      {.application_publishes = (has_publisher() && !hosted()) || !election_.waiting().empty() ||
                                election_.state() == PublisherElection::HolderState::kReserved,
       .application_types =
           stored() != nullptr
               ? !std::ranges::all_of(stored()->types, IsBuiltinType)
               : held != nullptr && !std::ranges::all_of(held->origin().types, is_builtin),
       .subscriber_says_claimed = subscriptions_.says_claimed(),
       .stored = stored() != nullptr});
}

bool LocalTopic::IsLarge() const {
  const state::Store* held = replica_->store() != nullptr ? replica_->store() : store();
  if (held == nullptr)
    return stored() != nullptr && offloader().Heavy(wire::kWorkPerWholeEntity * stored()->entities);
  return offloader().Heavy(wire::kWorkPerWholeEntity * held->entities() +
                           held->MemoryBytes() / wire::kBytesPerWork / 8);
}

void LocalTopic::EndHost() {
  if (!hosted()) return;
  effects_.End(holder().id, absl::AbortedError("the broker no longer hosts the topic"));
  Leave(holder().id, /*deliberate=*/true, {});
}

// ---- The replica of the holder's state.

void LocalTopic::ResetReplica() {
  OnDisturbed();
  if (replica_) past_ = counters();
  replica_ = std::make_shared<sync::Replica>(static_cast<sync::Replica::Listener&>(*this),
                                             /*hold_on_gap=*/true, seed_);
  replica_->SetOffloader(offloader().shared_from_this());
}

// The first fault of a step ends the publisher, when that step ends.
absl::Status LocalTopic::RecordFault(std::optional<Refusal> refusal) {
  if (!fault_) fault_ = std::move(refusal);
  return fault_ ? fault_->status : absl::OkStatus();
}

absl::Status LocalTopic::Accept(const state::Store& offered) {
  if (!durable_ || may_replace_ || store() == nullptr) return absl::OkStatus();
  return RecordFault(CheckOrigin(name_, *store(), offered.origin(), holder().note.epoch));
}

void LocalTopic::OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) {
  if (!welcomed_) return;  // The frame's publisher has gone.
  if (passed) return RecordFault(RefusalOfFrame(cause, *passed)).IgnoreError();
  // The replica asks again, since the frame may only have been damaged on its way.
  effects_.CountMalformed(holder().id, cause, holder().requester.user);
}

// A durable topic acks only what is stored.
std::optional<sync::Position> LocalTopic::ToAck(const sync::Position& held) const {
  if (!durable_) return held;
  if (stored() == nullptr || stored()->epoch != held.epoch) return std::nullopt;
  return sync::Position{stored()->epoch, stored()->commit, stored()->digest};
}

void LocalTopic::OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  const uint64_t commit = frame.head.commit;
  past_.commits += commit - std::max(frame.base, std::exchange(counted_commit_, commit));
  // A topic that has outgrown the shared host is due a dedicated one.
  if (welcomed_ && holder().from == PublisherRequest::From::kSharedHost && IsLarge())
    events_.MarkDirty();
  if (durable_) return durable_->Advance(frame, changes, now);
  // If they are not being served, OnStepped starts them afresh.
  if (subscribers_.serving()) subscribers_.Advance(frame, changes, now);
}

void LocalTopic::OnDisturbed() {
  durable_ ? durable_->Follow(nullptr) : subscribers_.StopServing();
}

void LocalTopic::OnReplaced(const state::Store* old) {
  OnDisturbed();
  const state::Store& fresh = *replica_->store();
  const uint64_t before = old != nullptr && old->head.epoch == fresh.head.epoch ? old->head.commit
                          : stored() != nullptr && stored()->epoch == fresh.head.epoch
                              ? stored()->commit
                              : fresh.origin().continues_commit;
  counted_commit_ = fresh.head.commit;
  past_.commits += counted_commit_ - std::min(before, counted_commit_);
  if (durable_ && store() != nullptr)
    RecordFault(CheckHead(name_, store()->head, fresh.head)).IgnoreError();
  if (!fault_ && has_publisher()) ownership_.OnStateAccepted(holder());
}

void LocalTopic::OnStepped() {
  if (fault_) {
    const Refusal fault = *std::exchange(fault_, std::nullopt);
    // Other faults are of a frame that was too large, and what came before that still stands.
    if (fault.reason == Reason::kNotDescended || fault.reason == Reason::kSchema) ResetReplica();
    if (has_publisher()) RefusePublisher(holder().id, fault);
  }
  if (replica_->intact() && durable_) {
    if (!durable_->following()) durable_->Follow(replica_->store());
  } else if (replica_->intact() && !subscribers_.serving()) {
    subscribers_.Serve(*replica_->store());
    subscriptions_.CheckClientIds();
    events_.MarkDirty();
  }
  Update();
}

// ---- Storage, and removal.

void LocalTopic::MakeDurable(std::optional<storage::TopicRecord> stored) {
  subscribers_.StopServing();
  durable_ = std::make_unique<DurableCopy>(name_, std::move(stored), subscribers_,
                                           context_.options.history_bytes, context_.compact_bytes);
  if (replica_->intact()) durable_->Follow(replica_->store());
}

// Makes the topic as durable as its new holder asks. False if the holder has to wait for the disk,
// or was refused.
bool LocalTopic::PrepareStorage() {
  const fb::PublishT& note = holder().note;
  // This can cancel the write that would record the last publisher's leaving, so it comes first.
  if (durable_) durable_->SetPublished(!hosted());
  // The same publisher on a new connection just goes on.
  if (durable_ && durable_->following() && replica_->store()->head.epoch == note.epoch)
    return !durable_->erasing();
  if (!all_stored()) return false;
  if (durable_ && !durable_->damage().ok() && !note.overwrite) {
    RefusePublisher(holder().id, {Reason::kStorage, durable_->damage()});
    return false;
  }
  // A subscriber that asked for maps before the topic's publisher came must not decide what it is.
  const bool placeholder = vacant() && store()->head.epoch != note.epoch;
  may_replace_ = note.overwrite || placeholder;
  if (durable_ && !note.durable && stored() == nullptr) {
    durable_.reset();
    storage_trouble_.clear();
  } else if (durable_ && !note.durable && placeholder && storage_trouble_.empty()) {
    durable_->Erase();
  } else if (!durable_ && note.durable) {
    MakeDurable(std::nullopt);
  }
  ownership_.OnElected(holder());
  if (durable_) durable_->SetOwnership(ownership_.own());
  return all_stored();
}

bool LocalTopic::HasOwnershipJob() const {
  return !durable_ && context_.has_storage && stored_ownership_.HasJob(context_.now);
}

std::optional<storage::Job> LocalTopic::TakeJob() {
  std::optional<storage::Job> job;
  if (HasOwnershipJob()) {
    job = stored_ownership_.TakeJob(name_);
  } else if (durable_ && durable_->has_job() && !stored_ownership_.writing()) {
    job = durable_->TakeJob();
  }
  if (job) job->record.fence = fence_;
  return job;
}

void LocalTopic::Finish(storage::Job& job) {
  if (stored_ownership_.writing()) {
    stored_ownership_.Finish(job, context_.now);
    Update();
    events_.MarkDirty();
  } else if (!durable_->Postpone(job)) {
    Complete(job);
  }
}

void LocalTopic::Complete(storage::Job& job) {
  using Kind = storage::Job::Kind;
  const bool new_store = job.status.ok() && job.store != nullptr;
  durable_->Finish(job, context_.now);
  if (job.status.ok()) stored_ownership_ = {};
  if (job.kind != Kind::kLoad) storage_trouble_ = std::string(job.status.message());
  if (job.kind == Kind::kErase) {
    OnErased(job.status);
  } else if (!job.status.ok()) {
    const Refusal refusal{Reason::kStorage, job.status};
    if (job.kind == Kind::kLoad)
      subscriptions_.RefuseIf([&refusal](const Subscription&) { return std::optional(refusal); });
    ResetReplica();
    // A holder that waits for the first write of a state that it was to continue has lost that too.
    if (has_publisher() && (welcomed_ || stored() == nullptr))
      RefusePublisher(holder().id, refusal);
  } else if (welcomed_ && job.kind != Kind::kLoad) {
    replica_->AckAgain();
    effects_.Add(holder().id, effect::WakeReplica{});
    effects_.Add(holder().id, effect::Ping{});
  }
  if (new_store) subscriptions_.CheckClientIds();
  const bool routine = job.status.ok() && welcomed_ && job.kind == Kind::kAppend;
  WelcomeHolder();
  Update();
  if (!routine) events_.MarkDirty();
}

size_t LocalTopic::Scrub(size_t budget) {
  if (!durable_) return 0;
  const size_t bytes = durable_->Scrub(budget);
  Update();
  return bytes;
}

void LocalTopic::Remove(ChannelId id, const Requester& /*requester*/) {
  if (!exists()) return effects_.End(id, absl::NotFoundError("there is no " + Describe()));
  EndHost();
  if (has_publisher()) {
    return effects_.End(
        id, absl::FailedPreconditionError(Describe() + " has a publisher: stop that first"));
  }
  removers_.push_back(id);
  Clear();
}

void LocalTopic::Clear() {
  election_.StopAwaitingHolder();
  durable_ ? durable_->Erase() : OnErased(absl::OkStatus());
  Update();
}

void LocalTopic::OnErased(const absl::Status& outcome) {
  ResetReplica();
  if (outcome.ok()) {
    durable_.reset();
    ownership_.OnErased();
    subscriptions_.ForgetClaims();
    events_.OnErased();
    if (!removers_.empty()) events_.Log("removed " + Describe());
  }
  for (const ChannelId id : std::exchange(removers_, {})) effects_.End(id, outcome);
}

}  // namespace mirrorbus::broker
