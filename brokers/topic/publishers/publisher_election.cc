#include "brokers/topic/publishers/publisher_election.h"

#include <algorithm>

#include "schemas/invariant.h"

namespace mirrorbus::broker {
namespace {

PublisherElection::Rejection RejectionOf(const Candidate& loser, const Candidate& winner) {
  const bool relayed = loser.requester.relayed() || winner.requester.relayed();
  return relayed && loser.note.epoch == winner.note.epoch
             ? PublisherElection::Rejection::kAskAgain
             : PublisherElection::Rejection::kSuperseded;
}

}  // namespace

void PublisherElection::CheckInvariants() const {
  MB_INVARIANT(holder_.has_value() == (state_ == HolderState::kHeld));
  MB_INVARIANT(!holder_ || holder_->note.epoch == last_epoch_);
  MB_INVARIANT(waiting_.size() <= kMaxWaiting && superseded_.size() <= kRememberedEpochs);
}

void PublisherElection::Await(HolderState state, Time until) {
  holder_.reset();
  state_ = state;
  awaited_until_ = until;
}

void PublisherElection::StopAwaitingHolder() {
  if (awaits_holder()) state_ = HolderState::kVacant;
}

bool PublisherElection::Outranks(const Candidate& candidate, Time now) const {
  const fb::PublishT& note = candidate.note;
  if (note.if_taken == fb::IfTaken::Replace) return true;
  if (last_epoch_ != 0 && (last_epoch_ == note.epoch || last_epoch_ == note.displaced))
    return state_ == HolderState::kHeld || state_ == HolderState::kReserved;
  return note.held && candidate.may_reclaim && provisional_ && now < started_ + timeout_;
}

Time PublisherElection::TurnOf(const Candidate& candidate) const {
  Time turn = state_ == HolderState::kReserved ? awaited_until_ : Time::min();
  if (candidate.note.held || !provisional_) return turn;
  const bool standby = candidate.note.if_taken == fb::IfTaken::Standby;
  const Duration redial = std::min(kRedialTime, timeout_);
  // A standby that has waited has seen a holder, and one that was delayed may have raced a holder
  // to this broker. Every standby then waits for that holder, so that they keep their order.
  const auto wait_with = [&](const Candidate& other) {
    if (!standby || other.note.if_taken != fb::IfTaken::Standby) return;
    if (other.note.waited) turn = std::max(turn, started_ + timeout_);
    if (other.note.delayed && !other.served) turn = std::max(turn, started_ + redial);
  };
  wait_with(candidate);
  std::ranges::for_each(waiting_, wait_with);
  if (state_ != HolderState::kExpected) return turn;
  // The expected holder may have died with the broker, so a candidate in a hurry waits less.
  const bool patient = standby && !candidate.served;
  return std::max(turn, patient ? awaited_until_ : awaited_until_ - timeout_ + redial);
}

void PublisherElection::Grant(const Candidate& candidate, Decisions& decisions) {
  const fb::PublishT& note = candidate.note;
  // A newcomer that comes again on another connection is no surer to be the latest than before.
  if (note.if_taken == fb::IfTaken::Replace || (note.held && note.epoch != last_epoch_))
    provisional_ = false;
  if (holder_) {
    decisions.ousted = holder_->id;
    decisions.rejected.emplace_back(holder_->id, RejectionOf(*holder_, candidate));
  }
  if (last_epoch_ != note.epoch) {
    decisions.displaced = last_epoch_;
    // A publisher's own memory of whom it displaced outlasts a restart of the broker.
    for (const uint64_t epoch : {last_epoch_, note.displaced}) {
      if (epoch != 0) superseded_.push_back(epoch);
      if (superseded_.size() > kRememberedEpochs) superseded_.pop_front();
    }
  }
  last_epoch_ = note.epoch;
  holder_ = candidate;
  state_ = HolderState::kHeld;
  decisions.granted = true;
}

PublisherElection::Decisions PublisherElection::Add(const Candidate& candidate, Time now) {
  Decisions decisions;
  // The same publisher may be waiting on an old connection that has not timed out yet.
  std::erase_if(waiting_, [&](const Candidate& old) {
    if (old.note.epoch != candidate.note.epoch) return false;
    decisions.rejected.emplace_back(old.id, RejectionOf(old, candidate));
    return true;
  });
  if (std::ranges::count(superseded_, candidate.note.epoch) != 0) {
    decisions.rejected.emplace_back(candidate.id, Rejection::kSuperseded);
  } else if (Outranks(candidate, now) || (!holder_ && now >= TurnOf(candidate))) {
    Grant(candidate, decisions);
  } else if (waiting_.size() == kMaxWaiting) {
    decisions.rejected.emplace_back(candidate.id, Rejection::kTooManyWaiting);
  } else {
    waiting_.emplace_back(candidate).give_up =
        candidate.note.if_taken == fb::IfTaken::Fail ? now + kGrace : wire::kNever;
  }
  CheckInvariants();
  return decisions;
}

PublisherElection::Decisions PublisherElection::Withdraw(ChannelId id, Duration keep, Time now) {
  std::erase_if(waiting_, [id](const Candidate& candidate) { return candidate.id == id; });
  const bool held = holder_ && holder_->id == id;
  if (held) Await(HolderState::kReserved, now + keep);
  Decisions decisions = OnTimer(now);
  if (held) decisions.ousted = id;
  return decisions;
}

PublisherElection::Decisions PublisherElection::OnTimer(Time now) {
  if (now >= awaited_until_) StopAwaitingHolder();
  // A newcomer is refused only in favour of a holder that is connected.
  for (Candidate& candidate : waiting_) {
    if (!holder_ && !candidate.note.held)
      candidate.give_up = std::max(candidate.give_up, now + kGrace);
  }
  Decisions decisions;
  std::erase_if(waiting_, [&](const Candidate& candidate) {
    if (!holder_ && now >= TurnOf(candidate)) {
      Grant(candidate, decisions);
      return true;
    }
    if (now >= candidate.give_up) decisions.rejected.emplace_back(candidate.id, Rejection::kTaken);
    return now >= candidate.give_up;
  });
  CheckInvariants();
  return decisions;
}

Time PublisherElection::Deadline(Time now) const {
  Time deadline = awaits_holder() ? awaited_until_ : wire::kNever;
  for (const Candidate& candidate : waiting_) {
    if (!holder_) deadline = std::min(deadline, std::max(TurnOf(candidate), now));
    if (candidate.give_up != wire::kNever) deadline = std::min(deadline, now + kProbeInterval);
  }
  return deadline;
}

}  // namespace mirrorbus::broker
