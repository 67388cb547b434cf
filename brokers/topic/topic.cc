// A topic's publishers and subscribers. Its replica's side is in topic_state.cc.
#include "brokers/topic/topic.h"

#include <tuple>

#include "absl/strings/str_cat.h"
#include "brokers/common/builtins.h"
#include "brokers/common/limit_checks.h"

namespace mirrorbus::broker {

Topic::Topic(std::string name, std::optional<storage::Record> stored, const Setting& setting,
             uint32_t seed)
    : name_(std::move(name)),
      setting_(setting),
      seed_(seed),
      source_(setting.options.history_bytes),
      claims_(ClientTimeout(setting.options), setting.clock.At(setting.now)) {
  told_listed_ = stored && stored->durable();
  Adopt(std::move(stored), setting.clock.start());
  ResetReplica();
  Update();
}

Topic::~Topic() {
  offloader_->Close();
  keeper_.reset();  // It refers to the audience.
}

void Topic::Adopt(std::optional<storage::Record> stored, Time since) {
  if (!stored) return;
  if (stored->published) claims_.ExpectHolder(since);
  claimed_ = stored->claimed;
  admits_ = stored->admits;
  if (!stored->durable()) {
    stored_claim_ = StoredOwnership({claimed_, admits_});
    return;
  }
  keeper_ = std::make_unique<DurableCopy>(name_, std::move(stored), audience_,
                                          setting_.options.history_bytes, setting_.compact_bytes);
}

bool Topic::in_use() const {
  return gate_.subscribers() != 0 || !removers_.empty() || !claims_.waiting().empty() ||
         (branch_ && branch_->has_callers()) ||
         (has_publisher() && !claims_.holder()->seat.peer->is_host());
}

bool Topic::vacant() const { return !claimed_ && store() != nullptr && IsVacant(*store()); }

void Topic::Subscribe(Subscription subscription) {
  const Seat seat = subscription.seat;
  if (keeper_ && !keeper_->damage().ok())
    return seat.peer->Refuse(seat.channel, {Reason::kStorage, keeper_->damage()});
  if (subscription.takeover && !keeper_ && replica_->store() != nullptr && !replica_->intact()) {
    return seat.peer->End(
        seat.channel, absl::DataLossError(
                          "the broker's copy of the topic is damaged, so it cannot be taken over"));
  }
  gate_.Add(std::move(subscription));
}

void Topic::Forward(Seat seat, const fb::Inputs& inputs) {
  const size_t limit = setting_.options.limits.pending_writes;
  const uint64_t pending = gate_.PendingWith(seat, inputs);
  if (pending <= limit)
    return branch_ ? branch_->Forward(seat, inputs) : audience_.Forward(seat, inputs);
  gate_.Refuse(seat, OverLimit(Reason::kPendingWrites, limit,
                               absl::StrCat("this client has ", pending, " writes pending")));
  setting_.observer.Stir(*this);
}

void Topic::OnVerdict(Seat seat, const fb::Verdict& verdict) {
  if (branch_) return branch_->OnVerdict(seat, verdict);
  gate_.OnVerdict(seat, verdict);
  setting_.observer.Stir(*this);
}

// Once a newcomer's state is stored, or on its way there, that of the former holder cannot follow.
bool Topic::MayReclaim(uint64_t epoch) const {
  return (settled() || !welcomed_) && (stored() == nullptr || stored()->epoch == epoch);
}

void Topic::Publish(Claim claim, Time now) {
  ClientSession& peer = *claim.seat.peer;
  const uint32_t channel = claim.seat.channel;
  if (claim.epoch == 0)
    return peer.Refuse(channel,
                       {Reason::kMalformed, absl::InvalidArgumentError("an epoch is never 0")});
  if (branch_ && !peer.is_host()) return branch_->Publish(claim);
  if (claim.durable && !setting_.has_storage) {
    return peer.Refuse(
        channel, {Reason::kStorage, absl::FailedPreconditionError(absl::StrCat(
                                        "topic \"", name_,
                                        "\" cannot be durable: the broker has no storage (start it "
                                        "with a data folder, or without --memory)"))});
  }
  if (peer.is_host() && !MayHost())
    return peer.End(channel, absl::AbortedError("the topic is an application's"));
  if (peer.is_host()) {
    claims_.StopAwaitingHolder();
  } else {
    EndHost(now);
  }
  claim.served = service_.claimed;
  claim.may_reclaim = MayReclaim(claim.epoch);
  claim.durable |= claim.maps && setting_.has_storage;
  std::deque<Claim> rivals = claims_.waiting();
  if (has_publisher()) rivals.push_back(*claims_.holder());
  PublisherElection::Decisions decisions = claims_.Add(claim, setting_.clock.At(now));
  // A relay may speak late for a publisher that has moved on, so the later need not be the live
  // one.
  for (const Claim& rival : rivals) {
    if (rival.epoch == claim.epoch && (rival.asker.relayed() || claim.asker.relayed()) &&
        std::erase(decisions.refused,
                   std::pair(rival.seat, PublisherElection::Refusal::kSuperseded)) != 0) {
      rival.seat.peer->Recall(rival.seat.channel, name_);
    }
  }
  Carry(decisions, now);
  const bool waiting = !decisions.granted && peer.topics.contains(channel);
  if (waiting && claim.if_taken == fb::IfTaken::Standby) peer.Post(fb::ClaimT{.channel = channel});
  if (waiting) ProbeHolder();
}

void Topic::Remove(Seat seat, const Requester& asker, Time now) {
  if (branch_) return branch_->Remove(seat, asker);
  const std::string topic = absl::StrCat("topic \"", name_, "\"");
  if (!exists())
    return seat.peer->End(seat.channel, absl::NotFoundError(absl::StrCat("there is no ", topic)));
  EndHost(now);
  if (has_publisher()) {
    return seat.peer->End(seat.channel, absl::FailedPreconditionError(absl::StrCat(
                                            topic, " has a publisher: stop that first")));
  }
  removers_.push_back(seat);
  Clear();
}

void Topic::Clear() {
  claims_.StopAwaitingHolder();
  if (keeper_) {
    keeper_->Erase();
  } else {
    OnErased(absl::OkStatus());
  }
  Update();
}

void Topic::OnErased(const absl::Status& outcome) {
  ResetReplica();
  if (outcome.ok()) {
    keeper_.reset();
    claimed_ = admits_ = false;
    gate_.ForgetClaims();
    setting_.observer.OnErased(*this);
    if (!removers_.empty()) setting_.observer.Log(absl::StrCat("removed topic \"", name_, "\""));
  }
  for (const Seat seat : std::exchange(removers_, {})) seat.peer->End(seat.channel, outcome);
}

void Topic::Leave(Seat seat, bool deliberate, Time now, Duration keep) {
  gate_.Remove(seat, deliberate);
  if (branch_) branch_->Leave(seat, deliberate, keep);
  std::erase(removers_, seat);
  // One that only lost its link may be back.
  if (deliberate && former_flags_ && claims_.holder()->seat == seat)
    std::tie(claimed_, admits_) = *former_flags_;
  Carry(claims_.Withdraw(seat, keep, setting_.clock.At(now)), now);
}

void Topic::Refuse(Seat seat, const Refusal& refusal, Time now) {
  seat.peer->Refuse(seat.channel, refusal);
  Leave(seat, /*deliberate=*/true, now);
}

void Topic::OnTimer(Time now) {
  Carry(claims_.OnTimer(setting_.clock.At(now)), now);
  if (Deadline(now) != wire::kNever) ProbeHolder();
}

Time Topic::Deadline(Time now) const {
  const Time serving = setting_.clock.At(now);
  const Time deadline = claims_.Deadline(serving);
  return deadline == wire::kNever ? deadline : now + (deadline - serving);
}

void Topic::Sweep() {
  if (branch_) {
    branch_->Sweep();
    return audience_.Sweep(std::bind_front(&RemoteTopic::TellHome, branch_.get()));
  }
  audience_.Sweep(nullptr);
  if (HasClaimJob()) setting_.observer.OnJobDue(*this);
  // The host's commits reach the replica at once, so that needs no beat to be the newest.
  if (!has_publisher() || !claims_.holder()->seat.peer->is_host() ||
      replica_->state() != MirrorState::kVerified) {
    return;
  }
  replica_->store()->freshness.as_of = setting_.now;
  if (keeper_) keeper_->CopyFreshness();
}

// Only a send shows whether its connection has closed.
void Topic::ProbeHolder() {
  if (!has_publisher()) return;
  const Seat seat = claims_.holder()->seat;
  // A relay passes this on.
  if (claims_.holder()->asker.relayed()) seat.peer->Post(fb::RecheckT{.channel = seat.channel});
  seat.peer->link.Ping();
  seat.peer->Wake();
}

void Topic::SetService(const ServiceTerms& terms) {
  if (std::exchange(service_, terms) == terms) return;
  if (!branch_) gate_.SetService(terms);
  Update();
  setting_.observer.Stir(*this);
}

bool Topic::MayHost() const {
  if (branch_ || claimed_ || service_.claimed || admits_ || !claims_.waiting().empty() ||
      claims_.reserved())
    return false;
  if (has_publisher() && !claims_.holder()->seat.peer->is_host()) return false;
  if (keeper_ && (keeper_->erasing() || !keeper_->damage().ok())) return false;
  // A broker that has the topic stored knows better than its subscribers whose it is.
  if (stored() != nullptr)
    return std::all_of(stored()->types.begin(), stored()->types.end(), IsBuiltinType);
  if (gate_.says_claimed()) return false;
  const state::Store* held = replica_->store();
  return held == nullptr ||
         std::all_of(held->origin().types.begin(), held->origin().types.end(),
                     [](const schema::TypePtr& type) { return IsBuiltinType(type->name); });
}

void Topic::EndHost(Time now) {
  if (!has_publisher() || !claims_.holder()->seat.peer->is_host()) return;
  const Seat seat = claims_.holder()->seat;
  seat.peer->End(seat.channel, absl::AbortedError("the broker no longer hosts the topic"));
  Leave(seat, /*deliberate=*/true, now);
}

void Topic::Carry(const PublisherElection::Decisions& decisions, Time now) {
  if (decisions.ousted) {
    decisions.ousted->peer->replicas.Remove(decisions.ousted->channel);
    replica_->GoOffline();
    replica_->DropReplies();
    if (replica_->backlogged()) offloader_->AskForTurn();
    audience_.SetAuthority(std::nullopt);
    gate_.SetJudge(std::nullopt);
    welcomed_ = false;
    fault_.reset();
    former_flags_.reset();
    setting_.observer.Log(absl::StrCat("topic \"", name_, "\" lost its publisher"));
  }
  for (const auto& [seat, refusal] : decisions.refused) {
    const std::string topic = absl::StrCat("topic \"", name_, "\"");
    const absl::Status status =
        refusal == PublisherElection::Refusal::kTaken
            ? absl::AlreadyExistsError(topic + " already has a publisher")
        : refusal == PublisherElection::Refusal::kSuperseded
            ? absl::AbortedError(
                  absl::StrCat("another publisher has superseded this one on ", topic))
            : absl::ResourceExhaustedError(absl::StrCat(
                  topic, " already has ", PublisherElection::kMaxWaiting, " publishers waiting"));
    seat.peer->Refuse(seat.channel, {Reason::kTopicTaken, status});
  }
  if (decisions.granted) displaced_ = decisions.displaced;
  Welcome(now);
  Update();
  setting_.observer.Stir(*this);
}

// False if the holder has to wait for the disk, or was refused.
bool Topic::PrepareStorage(const Claim& holder, Time now) {
  // This can cancel the write that would record the last publisher's leaving, so it comes first.
  if (keeper_) keeper_->SetPublished(!holder.seat.peer->is_host());
  // The same publisher on a new connection just goes on.
  const bool returning =
      keeper_ && keeper_->following() && replica_->store()->head.epoch == holder.epoch;
  if (returning) return !keeper_->erasing();
  if (!settled()) return false;
  if (keeper_ && !keeper_->damage().ok() && !holder.overwrite) {
    Refuse(holder.seat, {Reason::kStorage, keeper_->damage()}, now);
    return false;
  }
  // A subscriber that asked for maps before the topic's publisher came must not decide what it is.
  const bool makeshift = vacant() && store()->head.epoch != holder.epoch;
  may_replace_ = holder.overwrite || makeshift;
  if (keeper_ && !holder.durable && stored() == nullptr) {
    keeper_.reset();
    trouble_.clear();
  } else if (keeper_ && !holder.durable && makeshift && trouble_.empty()) {
    keeper_->Erase();
  } else if (!keeper_ && holder.durable) {
    audience_.StopServing();
    keeper_ = std::make_unique<DurableCopy>(name_, std::nullopt, audience_,
                                            setting_.options.history_bytes, setting_.compact_bytes);
    if (replica_->intact()) keeper_->Follow(replica_->store());
  }
  // Stored first, so that a broker which restarts cannot host the topic under its application.
  if (holder.authority && !holder.seat.peer->is_host()) {
    if (!former_flags_) former_flags_ = {claimed_, admits_};
    claimed_ = true;
    admits_ |= holder.admits;
  }
  if (keeper_) keeper_->SetFlags(claimed_, admits_);
  return settled();
}

// The holder hears that it is one only when what it will continue from is stored.
void Topic::Welcome(Time now) {
  if (!has_publisher() || welcomed_) return;
  // It is to continue from all that its predecessor sent.
  if (busy() || replica_->backlogged()) return offloader_->AskForTurn();
  const Claim holder = *claims_.holder();
  if (!PrepareStorage(holder, now)) return;
  welcomed_ = true;
  now_ = now;
  ClientSession& peer = *holder.seat.peer;
  peer.Post(fb::ClaimT{.channel = holder.seat.channel,
                       .granted = true,
                       .displaced = displaced_,
                       .durable = keeper_ != nullptr});
  // The host rejects single writes instead: refusing its commit would stop all its clients.
  replica_->SetLimits(peer.is_host() ? wire::Limits() : FrameLimits(setting_.options.limits));
  replica_->Follow(holder.epoch, 0, now);
  peer.replicas.Add(holder.seat.channel, replica_);
  Update();
  if (holder.authority) audience_.SetAuthority(holder.seat);
  if (holder.admits) gate_.SetJudge(holder.seat);
  setting_.observer.Log(absl::StrCat("topic \"", name_, "\" has a publisher"));
}

bool Topic::HasClaimJob() const {
  return !keeper_ && setting_.has_storage && stored_claim_.HasJob(setting_.now);
}

// Tells all that depend on the topic's state where it now stands. It runs for every commit.
void Topic::Update() {
  if (branch_) {
    if (std::exchange(told_listed_, listed()) != listed())
      setting_.observer.OnListingChanged(*this);
    return;
  }
  if (keeper_) {
    keeper_->CopyFreshness();
    keeper_->SetFlags(claimed_, admits_);
    keeper_->SetPublished(has_publisher() ? !claims_.holder()->seat.peer->is_host()
                                          : claims_.awaits_holder());
    if (keeper_->has_job()) setting_.observer.OnJobDue(*this);
  } else {
    stored_claim_.Set({claimed_, admits_});
    if (HasClaimJob()) setting_.observer.OnJobDue(*this);
  }
  const bool changed =
      audience_.Announce({.epoch = source_.ready() ? source_.head().epoch : 0,
                          .publishers_epoch = has_publisher() ? claims_.holder()->epoch : 0,
                          .claimed = claimed_ || service_.claimed,
                          .admits = admits_ || service_.admits,
                          .trouble = trouble_});
  gate_.Set({.loading = keeper_ && stored() != nullptr && store() == nullptr,
             .takeover_ready = welcomed_,
             .admits = admits_});
  if (std::exchange(told_listed_, listed()) != listed() || changed)
    setting_.observer.OnListingChanged(*this);
}

}  // namespace mirrorbus::broker
