// A topic's state: what its replica takes from the publisher, and what becomes of that.
#include "brokers/common/limit_checks.h"
#include "brokers/topic/durable/continuity_check.h"
#include "brokers/topic/topic.h"

namespace mirrorbus::broker {

void Topic::ResetReplica() {
  if (keeper_) {
    keeper_->Follow(nullptr);
  } else {
    audience_.StopServing();
  }
  if (replica_) {
    past_bytes_ += replica_->stats().bytes;
    past_divergences_ += replica_->stats().divergences;
    past_frames_abandoned_ += replica_->stats().frames_abandoned;
  }
  replica_ = std::make_shared<sync::Replica>(static_cast<sync::Replica::Listener&>(*this),
                                             /*hold_on_gap=*/true, seed_);
  replica_->SetOffloader(offloader_);
}

void Topic::OnStateReadable() {
  audience_.OnStateReadable();
  gate_.PlacePostponed();
  setting_.observer.Stir(*this);
}

// Each of these may start a step, so those that a new commit would put off again go first.
void Topic::OnStateWritable() {
  if (keeper_) keeper_->OnStateWritable([this](storage::Job& job) { Complete(job, setting_.now); });
  if (!busy()) audience_.OnStateWritable();
  if (welcomed_) {
    const Seat seat = claims_.holder()->seat;
    seat.peer->replicas.Wake(seat.channel);
    seat.peer->Wake();
  } else if (replica_->backlogged()) {
    // Its publisher has gone, and no session steps it.
    std::shared_ptr(replica_)->Step(setting_.now);
    if (replica_->backlogged()) offloader_->AskForTurn();
  }
  Welcome(setting_.now);
  Update();
}

// The first one ends the publisher when the step does.
absl::Status Topic::Fault(std::optional<Refusal> refusal) {
  if (!fault_) fault_ = std::move(refusal);
  return fault_ ? fault_->status : absl::OkStatus();
}

absl::Status Topic::Accept(const state::Store& offered) {
  if (!keeper_ || may_replace_ || store() == nullptr) return absl::OkStatus();
  return Fault(CheckOrigin(name_, *store(), offered.origin(), claims_.holder()->epoch));
}

void Topic::OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) {
  if (!welcomed_) return;  // Its publisher has gone.
  if (passed) return Fault(RefusalOfFrame(cause, *passed)).IgnoreError();
  // The replica asks again, since the frame may only have been damaged on its way.
  const Claim& holder = *claims_.holder();
  holder.seat.peer->refusals.Record({Reason::kMalformed, cause}, holder.asker.user);
}

std::optional<sync::Position> Topic::ToAck(const sync::Position& held) const {
  if (!keeper_) return held;
  if (stored() == nullptr || stored()->epoch != held.epoch) return std::nullopt;
  return sync::Position{stored()->epoch, stored()->commit, stored()->digest};
}

void Topic::OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  now_ = now;
  commits_ += frame.head.commit - std::max(frame.base, std::exchange(counted_, frame.head.commit));
  // A topic that has outgrown the shared host, whose route is empty, is due one of its own.
  if (welcomed_ && claims_.holder()->seat.peer->id.route.empty() && IsLarge())
    setting_.observer.Stir(*this);
  if (keeper_) return keeper_->Advance(frame, changes, now);
  // Otherwise OnStepped will start it afresh.
  if (source_.ready()) audience_.Advance(frame, changes, now);
}

bool Topic::IsLarge() const {
  const state::Store* held = replica_->store() != nullptr ? replica_->store() : store();
  if (held == nullptr)
    return stored() != nullptr && offloader_->Heavy(wire::kWorkPerWholeEntity * stored()->entities);
  return offloader_->Heavy(wire::kWorkPerWholeEntity * held->entities() +
                           held->MemoryBytes() / wire::kBytesPerWork / 8);
}

void Topic::OnDisturbed() {
  if (keeper_) return keeper_->Follow(nullptr);
  audience_.StopServing();
}

void Topic::OnReplaced(const state::Store* old) {
  OnDisturbed();
  const state::Store& fresh = *replica_->store();
  const uint64_t before = old != nullptr && old->head.epoch == fresh.head.epoch ? old->head.commit
                          : stored() != nullptr && stored()->epoch == fresh.head.epoch
                              ? stored()->commit
                              : fresh.origin().continues_commit;
  counted_ = fresh.head.commit;
  commits_ += counted_ - std::min(before, counted_);
  if (keeper_ && store() != nullptr)
    Fault(CheckHead(name_, store()->head, fresh.head)).IgnoreError();
  if (fault_) return;
  // A publisher whose state is not taken changes neither of these.
  former_flags_.reset();
  const Claim& holder = *claims_.holder();
  claimed_ |= holder.claims_topic && !holder.seat.peer->is_host();
  admits_ = holder.admits || (admits_ && !holder.authority);
  if (holder.overwrite && holder.maps && !holder.claims_topic) {
    claimed_ = false;
    admits_ = holder.admits;
  }
}

void Topic::OnStepped() {
  if (fault_) {
    const Refusal fault = *std::exchange(fault_, std::nullopt);
    // What it sent before a frame that was too large still stands.
    if (fault.reason == Reason::kNotDescended || fault.reason == Reason::kSchema) ResetReplica();
    if (has_publisher()) Refuse(claims_.holder()->seat, fault, now_);
  }
  if (replica_->intact() && keeper_) {
    if (!keeper_->following()) keeper_->Follow(replica_->store());
  } else if (replica_->intact() && !source_.ready()) {
    audience_.Serve(*replica_->store());
    gate_.CheckClients();
    setting_.observer.Stir(*this);
  }
  Update();
}

std::optional<storage::Job> Topic::TakeJob() {
  std::optional<storage::Job> job;
  if (HasClaimJob()) {
    job = stored_claim_.TakeJob(name_);
  } else if (keeper_ && keeper_->has_job() && !stored_claim_.writing()) {
    job = keeper_->TakeJob();
  }
  if (job) job->record.fence = home_.fence;
  return job;
}

void Topic::Finish(storage::Job& job, Time now) {
  if (stored_claim_.writing()) {
    stored_claim_.Finish(job, now);
    Update();
    setting_.observer.Stir(*this);
  } else if (!keeper_->Postpone(job)) {
    Complete(job, now);
  }
}

void Topic::Complete(storage::Job& job, Time now) {
  using Kind = storage::Job::Kind;
  const bool new_store = job.status.ok() && job.store != nullptr;
  keeper_->Finish(job, now);
  if (job.status.ok()) stored_claim_ = {};
  if (job.kind != Kind::kLoad) trouble_ = std::string(job.status.message());
  if (job.kind == Kind::kErase) {
    OnErased(job.status);
  } else if (!job.status.ok()) {
    const Refusal refusal{Reason::kStorage, job.status};
    if (job.kind == Kind::kLoad)
      gate_.RefuseIf([&refusal](const Subscription&) { return std::optional(refusal); });
    ResetReplica();
    // One that waits for the first write of a state that it was to continue has lost that too.
    if (has_publisher() && (welcomed_ || stored() == nullptr))
      Refuse(claims_.holder()->seat, refusal, now);
  } else if (welcomed_ && job.kind != Kind::kLoad) {
    const Seat seat = claims_.holder()->seat;
    seat.peer->replicas.Wake(seat.channel)->AckAgain();
    seat.peer->link.Ping();
    seat.peer->Wake();
  }
  if (new_store) gate_.CheckClients();
  const bool routine = job.status.ok() && welcomed_ && job.kind == Kind::kAppend;
  Welcome(now);
  Update();
  if (!routine) setting_.observer.Stir(*this);
}

size_t Topic::Scrub(size_t budget) {
  if (!keeper_) return 0;
  const size_t bytes = keeper_->Scrub(budget);
  Update();
  return bytes;
}

}  // namespace mirrorbus::broker
