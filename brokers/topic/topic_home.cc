// A topic whose home changes.
#include "brokers/topic/topic.h"

namespace mirrorbus::broker {

// What is not stored by now never will be, and was never acked or shown.
void Topic::Resign() {
  if (has_publisher()) {
    const Seat seat = claims_.holder()->seat;
    seat.peer->replicas.Remove(seat.channel);
    seat.peer->Recall(seat.channel, name_);
  }
  for (const Claim& claim : claims_.TakeWaiting())
    claim.seat.peer->Recall(claim.seat.channel, name_);
  claims_ = {ClientTimeout(setting_.options), setting_.clock.At(setting_.now)};
  for (const Seat seat : std::exchange(removers_, {})) seat.peer->Recall(seat.channel, name_);
  gate_.RecallTakeovers();
  audience_.SetAuthority(std::nullopt);
  gate_.SetJudge(std::nullopt);
  gate_.Expel();
  audience_.StopServing();
  keeper_.reset();
  stored_claim_ = {};
  ResetReplica();
  welcomed_ = claimed_ = admits_ = false;
  fault_.reset();
  former_flags_.reset();
  trouble_.clear();
}

void Topic::Move(Home home, Uplink* uplink) {
  if (branch_) {
    branch_->Dissolve();
    const RemoteTopic::Counters counters = branch_->counters();
    commits_ += counters.commits;
    past_bytes_ += counters.bytes;
    past_divergences_ += counters.divergences;
    past_inputs_dropped_ += counters.inputs_dropped;
    past_frames_abandoned_ += counters.frames_abandoned;
  } else {
    Resign();
  }
  branch_.reset();
  home_ = std::move(home);
  audience_.KeepHistory();
  Observer& observer = setting_.observer;
  if (home_.kind == Home::Kind::kHere) {
    const Time since = setting_.clock.At(setting_.now);
    claims_ = {ClientTimeout(setting_.options), since};
    Adopt(std::exchange(home_.stored, std::nullopt), since);
  } else {
    branch_ = std::make_unique<RemoteTopic>(
        RemoteTopic::Parts{name_, setting_.options, setting_.broker_id, setting_.now, gate_,
                           audience_, setting_.offloaders,
                           [this, &observer] { observer.Stir(*this); },
                           [this, &observer] {
                             told_listed_ = listed();
                             observer.OnListingChanged(*this);
                           },
                           [this, &observer] { observer.OnErased(*this); }},
        uplink);
  }
  gate_.SetWarden(branch_.get());
  gate_.SetService(branch_ ? ServiceTerms() : service_);
  Update();
  observer.Stir(*this);
}

void Topic::Settle() {
  if (branch_) branch_->Settle();
  audience_.Settle();
}

}  // namespace mirrorbus::broker
