#include "brokers/topic/remote/upstream_replica.h"

namespace mirrorbus::broker {

UpstreamReplica::UpstreamReplica(const std::string& topic, Need need, Uplink& uplink,
                                 sync::Offloader& offloader, uint32_t seed,
                                 std::function<void()> on_stepped)
    : need_(need),
      uplink_(uplink),
      on_stepped_(std::move(on_stepped)),
      replica_(*this, /*hold_on_gap=*/true, seed) {
  subscription_.topic = topic;
  subscription_.replica = &replica_;
  replica_.SetOffloader(offloader.shared_from_this());
}

bool UpstreamReplica::fresh() const {
  if (!open()) return false;
  if (replica_.state() == MirrorState::kVerified) return true;
  if (uplink_.direct() == nullptr)
    return state_ == SubscriptionState::kAnswered && replica_.followed() == 0;
  // As in a broker, a state outlives its publisher.
  return replica_.state() == MirrorState::kAbsent ||
         (replica_.intact() && replica_.followed() == 0);
}

ServingStatus UpstreamReplica::Status() const {
  const bool current = subscription_.current || uplink_.direct() != nullptr;
  return {.publishers_epoch = !subscription_.has_publisher ? 0
                              : current                    ? replica_.followed()
                                                           : UINT64_MAX,
          .claimed = subscription_.claimed,
          .admits = subscription_.admits,
          .trouble = subscription_.trouble};
}

void UpstreamReplica::Open(Uplink::ChannelOwner& owner, Time now) {
  state_ = SubscriptionState::kRequested;
  const sync::Position at = subscription_.Reopen(need_ == Need::kCells);
  if (client::Session* direct = uplink_.direct())
    return direct->Add(subscription_, shared_from_this(), now).IgnoreError();
  channel_ = uplink_.Open(owner);
  uplink_.replicas.Add(channel_, {shared_from_this(), &replica_});
  fb::SubscribeT note;
  note.channel = channel_;
  note.topic = subscription_.topic;
  note.epoch = at.epoch;
  note.commit = at.commit;
  if (need_ == Need::kCells) note.view = std::make_unique<fb::ViewT>();
  note.everything = need_ == Need::kEverything;
  note.stream = true;
  note.resume = subscription_.ticket;
  uplink_.Post(std::move(note));
}

void UpstreamReplica::OnDown() {
  channel_ = 0;
  state_ = SubscriptionState::kClosed;
  subscription_.has_publisher = false;
  replica_.GoOffline();
}

void UpstreamReplica::Close() {
  OnDisturbed();
  if (open() && uplink_.direct() != nullptr) uplink_.direct()->Remove(subscription_);
  uplink_.Close(channel_, /*lost=*/false);
  OnDown();
}

void UpstreamReplica::OnNote(const fb::Note& note, Time now) {
  if (note.body_as_Recheck() != nullptr) uplink_.replicas.Wake(channel_)->OnRecheck();
  const fb::Serving* serving = note.body_as_Serving();
  if (serving == nullptr) return;
  state_ = SubscriptionState::kAnswered;
  crowded_ = serving->crowded();
  subscription_.Take(*serving);
  uplink_.replicas.Wake(channel_)->Follow(serving->epoch(), serving->last_frame(), now);
  if (serving->epoch() == 0) OnDisturbed();
}

bool UpstreamReplica::Serve(SubscriberSet& subscribers) {
  if (subscribers_ != nullptr || replica_.state() != MirrorState::kVerified) return false;
  subscribers_ = &subscribers;
  published_ = replica_.store()->head.published;
  subscribers.Serve(*replica_.store());
  return true;
}

void UpstreamReplica::OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  if (subscribers_ == nullptr) return;
  commits_ += frame.head.published - std::exchange(published_, frame.head.published);
  const wire::Contents& contents = replica_.contents();
  subscribers_->Advance(frame, changes, now,
                        contents.view ? std::optional(contents.entered) : std::nullopt);
}

void UpstreamReplica::OnDisturbed() {
  if (subscribers_ != nullptr) std::exchange(subscribers_, nullptr)->StopServing();
}

void UpstreamReplica::OnStepped() {
  if (open()) on_stepped_();
}

}  // namespace mirrorbus::broker
