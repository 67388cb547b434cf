// A branch's publishers and removals. None is ever asked for twice: where the way to the home
// changes, the client asks again, as it would after losing its session.
#include "absl/strings/str_cat.h"
#include "brokers/topic/remote/remote_topic.h"

namespace mirrorbus::broker {

bool RemoteTopic::HasPublisher(const ClientSession& peer) const {
  return std::ranges::any_of(callers_, [&peer](const auto& caller) {
    return caller.second.claim.seat.peer == &peer && caller.second.claim.epoch != 0;
  });
}

// Null unless it has a channel.
RemoteTopic::Caller* RemoteTopic::Call(const Claim& claim) {
  const Seat seat = claim.seat;
  if (direct()) {
    seat.peer->End(seat.channel, ReadOnlyRelay());
    return nullptr;
  }
  Caller& caller = callers_[seat.key()] = {claim};
  if (!CanPass(claim.asker)) return nullptr;
  caller.channel = OpenFor(seat);
  return &caller;
}

void RemoteTopic::Publish(const Claim& claim) {
  Caller* caller = Call(claim);
  if (caller == nullptr) return;
  uplink_->Post(claim.asker.Sign(fb::PublishT{.channel = caller->channel,
                                              .topic = parts_.name,
                                              .epoch = claim.epoch,
                                              .if_taken = claim.if_taken,
                                              .displaced = claim.displaced,
                                              .waited = claim.waited,
                                              .authority = claim.authority,
                                              .durable = claim.durable,
                                              .overwrite = claim.overwrite,
                                              .admits = claim.admits,
                                              .maps = claim.maps,
                                              .claimed = claim.claims_topic,
                                              .held = claim.held,
                                              .delayed = claim.delayed},
                                 parts_.broker_id));
  // A publisher gives up on a silent link sooner than this broker does. Its old channel closes
  // after the new claim, so that no standby gets the topic in between.
  const auto old = std::ranges::find_if(callers_, [&](const auto& entry) {
    const std::shared_ptr<PublisherProxy>& passage = entry.second.passage;
    return passage && passage->IsFor(claim) && passage->Transferring(parts_.now);
  });
  if (old != callers_.end()) Recall(old->second.claim.seat);
  caller->passage =
      interrupted_ && interrupted_->IsFor(claim)
          ? std::exchange(interrupted_, nullptr)
          : std::make_shared<PublisherProxy>(claim, *uplink_, parts_.offloaders, parts_.options);
  caller->passage->Open(claim, caller->channel, [this, seat = claim.seat](const Refusal& refusal) {
    seat.peer->Refuse(seat.channel, refusal);
    Leave(seat, /*deliberate=*/true);
  });
}

void RemoteTopic::Remove(Seat seat, const Requester& asker) {
  if (const Caller* caller = Call({.seat = seat, .asker = asker})) {
    uplink_->Post(asker.Sign(fb::RemoveT{.channel = caller->channel, .topic = parts_.name},
                             parts_.broker_id));
  }
}

void RemoteTopic::OnVerdict(Seat seat, const fb::Verdict& verdict) {
  const auto caller = callers_.find(seat.key());
  if (caller == callers_.end() || !caller->second.passage) return;
  uplink_->Post(PassedOn(verdict, caller->second.channel));
}

void RemoteTopic::Leave(Seat seat, bool deliberate, Duration keep) {
  const auto caller = callers_.extract(seat.key());
  if (!caller) return;
  seat.peer->replicas.Remove(seat.channel);
  CloseChannel(caller.mapped().channel, !deliberate, keep);
  const std::shared_ptr<PublisherProxy>& passage = caller.mapped().passage;
  if (!deliberate && passage && passage->Transferring(parts_.now)) {
    passage->Close();
    interrupted_ = passage;
    interrupted_until_ = parts_.now + sync::kTransferLife;
  }
  parts_.stir();
}

void RemoteTopic::Sweep() {
  if (parts_.now >= interrupted_until_) interrupted_.reset();
  if (std::exchange(offers_.paused, false)) AwaitRoom();
}

void RemoteTopic::RefuseIf(const std::function<std::optional<Refusal>(const Claim&)>& judge) {
  for (auto it = callers_.begin(); it != callers_.end();) {
    const Claim claim = (it++)->second.claim;
    const std::optional<Refusal> refusal = claim.epoch != 0 ? judge(claim) : std::nullopt;
    if (!refusal) continue;
    claim.seat.peer->Refuse(claim.seat.channel, *refusal);
    Leave(claim.seat, /*deliberate=*/true);
  }
}

void RemoteTopic::OnCallerNote(Caller& caller, const fb::Note& note) {
  const Seat seat = caller.claim.seat;
  if (const fb::Outcome* outcome = note.body_as_Outcome()) {
    if (!caller.passage && outcome->code() == 0) parts_.on_erased();
    Leave(seat, /*deliberate=*/true);
    seat.peer->End(seat.channel, wire::StatusOf(*outcome));
  } else if (note.body_as_Reopen() != nullptr) {
    Recall(seat);
  } else if (caller.passage && !caller.passage->OnNote(note, parts_.now)) {
    ++past_.inputs_dropped;
  }
}

void RemoteTopic::OnAck(uint32_t channel, const sync::Sender& sender) {
  callers_.at(seats_.at(channel).key()).passage->OnAck(sender);
}

void RemoteTopic::Recall(Seat seat) {
  Leave(seat, /*deliberate=*/false, ClientTimeout(parts_.options));
  seat.peer->Recall(seat.channel, parts_.name);
}

void RemoteTopic::Recall() {
  while (!callers_.empty()) Recall(callers_.begin()->second.claim.seat);
  parts_.gate.RecallTakeovers();
}

}  // namespace mirrorbus::broker
