#include "brokers/claims.h"

#include <algorithm>

namespace mirrorbus::broker {

void Claims::Grant(const Claim& claim, Decisions& decisions) {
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

Claims::Decisions Claims::Add(const Claim& claim, Time now) {
  Decisions decisions;
  // The same publisher on a new connection: its old one just has not timed out yet.
  std::erase_if(waiting_, [&](const Claim& old) {
    if (old.epoch == claim.epoch) decisions.refused.emplace_back(old.seat, Refusal::kSuperseded);
    return old.epoch == claim.epoch;
  });
  if (std::find(superseded_.begin(), superseded_.end(), claim.epoch) != superseded_.end()) {
    decisions.refused.emplace_back(claim.seat, Refusal::kSuperseded);
  } else if (holder_ ? claim.if_taken == fb::IfTaken::Replace || holder_->epoch == claim.epoch ||
                           holder_->epoch == claim.displaced
                     : now >= claim.not_before) {
    Grant(claim, decisions);
  } else if (waiting_.size() == kMaxWaiting) {
    decisions.refused.emplace_back(claim.seat, Refusal::kCrowded);
  } else {
    waiting_.push_back(claim);
    waiting_.back().give_up = claim.if_taken == fb::IfTaken::Fail ? now + kGrace : wire::kNever;
  }
  return decisions;
}

Claims::Decisions Claims::Withdraw(Seat seat, Time now) {
  std::erase_if(waiting_, [seat](const Claim& claim) { return claim.seat == seat; });
  const bool held = holder_ && holder_->seat == seat;
  if (held) holder_.reset();
  Decisions decisions = OnTimer(now);
  if (held) decisions.ousted = seat;
  return decisions;
}

Claims::Decisions Claims::OnTimer(Time now) {
  Decisions decisions;
  std::erase_if(waiting_, [&](const Claim& claim) {
    if (!holder_ && now >= claim.not_before) {
      Grant(claim, decisions);
      return true;
    }
    if (now >= claim.give_up) decisions.refused.emplace_back(claim.seat, Refusal::kTaken);
    return now >= claim.give_up;
  });
  return decisions;
}

Time Claims::Deadline(Time now) const {
  Time deadline = wire::kNever;
  for (const Claim& claim : waiting_) {
    if (!holder_) deadline = std::min(deadline, claim.not_before);
    if (claim.give_up != wire::kNever) deadline = std::min(deadline, now + kProbeInterval);
  }
  return deadline;
}

}  // namespace mirrorbus::broker
