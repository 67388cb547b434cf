#include "brokers/topic/publishers/publisher_election.h"

#include <algorithm>

namespace mirrorbus::broker {

void PublisherElection::StopAwaitingHolder() {
  reserved_until_.reset();
  expected_since_.reset();
}

// Whether the claim takes the topic from its holder, present or awaited.
bool PublisherElection::Outranks(const Claim& claim, Time now) const {
  if (claim.if_taken == fb::IfTaken::Replace) return true;
  if (last_epoch_ != 0 && (last_epoch_ == claim.epoch || last_epoch_ == claim.displaced))
    return holder_ || reserved();
  return claim.held && claim.may_reclaim && provisional_ && now < since_ + timeout_;
}

Time PublisherElection::TurnOf(const Claim& claim) const {
  Time turn = reserved_until_.value_or(Time::min());
  if (claim.held || !provisional_) return turn;
  const bool standby = claim.if_taken == fb::IfTaken::Standby;
  const Duration redial = std::min(kRedialTime, timeout_);
  // A standby that has waited has seen a holder, and one that was delayed may have raced one here.
  // All standbys heed that, and so keep their order.
  const auto heed = [&](const Claim& any) {
    if (!standby || any.if_taken != fb::IfTaken::Standby) return;
    if (any.waited) turn = std::max(turn, since_ + timeout_);
    if (any.delayed && !any.served) turn = std::max(turn, since_ + redial);
  };
  heed(claim);
  std::ranges::for_each(waiting_, heed);
  // The expected holder may have died with the broker, so one that is in a hurry waits less.
  if (expected_since_)
    turn = std::max(turn, *expected_since_ + (standby && !claim.served ? timeout_ : redial));
  return turn;
}

void PublisherElection::Grant(const Claim& claim, Decisions& decisions) {
  // A newcomer that comes again on another connection is no surer than before.
  if (claim.if_taken == fb::IfTaken::Replace || (claim.held && claim.epoch != last_epoch_))
    provisional_ = false;
  StopAwaitingHolder();
  if (holder_) {
    decisions.ousted = holder_->seat;
    decisions.refused.emplace_back(holder_->seat, Refusal::kSuperseded);
  }
  if (last_epoch_ != claim.epoch) {
    decisions.displaced = last_epoch_;
    // A publisher's own memory of whom it displaced outlasts a restart of the broker.
    for (const uint64_t epoch : {last_epoch_, claim.displaced}) {
      if (epoch != 0) superseded_.push_back(epoch);
      if (superseded_.size() > kRememberedEpochs) superseded_.pop_front();
    }
  }
  last_epoch_ = claim.epoch;
  holder_ = claim;
  decisions.granted = true;
}

PublisherElection::Decisions PublisherElection::Add(const Claim& claim, Time now) {
  Decisions decisions;
  // The same publisher on a new connection: its old one just has not timed out yet.
  std::erase_if(waiting_, [&](const Claim& old) {
    if (old.epoch == claim.epoch) decisions.refused.emplace_back(old.seat, Refusal::kSuperseded);
    return old.epoch == claim.epoch;
  });
  if (std::find(superseded_.begin(), superseded_.end(), claim.epoch) != superseded_.end()) {
    decisions.refused.emplace_back(claim.seat, Refusal::kSuperseded);
  } else if (Outranks(claim, now) || (!holder_ && now >= TurnOf(claim))) {
    Grant(claim, decisions);
  } else if (waiting_.size() == kMaxWaiting) {
    decisions.refused.emplace_back(claim.seat, Refusal::kCrowded);
  } else {
    waiting_.push_back(claim);
    waiting_.back().give_up = claim.if_taken == fb::IfTaken::Fail ? now + kGrace : wire::kNever;
  }
  return decisions;
}

PublisherElection::Decisions PublisherElection::Withdraw(Seat seat, Duration keep, Time now) {
  std::erase_if(waiting_, [seat](const Claim& claim) { return claim.seat == seat; });
  const bool held = holder_ && holder_->seat == seat;
  if (held) {
    holder_.reset();
    reserved_until_ = now + keep;
  }
  Decisions decisions = OnTimer(now);
  if (held) decisions.ousted = seat;
  return decisions;
}

PublisherElection::Decisions PublisherElection::OnTimer(Time now) {
  if (reserved() && now >= *reserved_until_) reserved_until_.reset();
  if (expected_since_ && now >= *expected_since_ + timeout_) expected_since_.reset();
  // A newcomer is refused only for a holder that is here.
  for (Claim& claim : waiting_) {
    if (!holder_ && !claim.held) claim.give_up = std::max(claim.give_up, now + kGrace);
  }
  Decisions decisions;
  std::erase_if(waiting_, [&](const Claim& claim) {
    if (!holder_ && now >= TurnOf(claim)) {
      Grant(claim, decisions);
      return true;
    }
    if (now >= claim.give_up) decisions.refused.emplace_back(claim.seat, Refusal::kTaken);
    return now >= claim.give_up;
  });
  return decisions;
}

Time PublisherElection::Deadline(Time now) const {
  Time deadline = reserved_until_.value_or(wire::kNever);
  if (expected_since_) deadline = std::min(deadline, *expected_since_ + timeout_);
  for (const Claim& claim : waiting_) {
    if (!holder_) deadline = std::min(deadline, std::max(TurnOf(claim), now));
    if (claim.give_up != wire::kNever) deadline = std::min(deadline, now + kProbeInterval);
  }
  return deadline;
}

}  // namespace mirrorbus::broker
