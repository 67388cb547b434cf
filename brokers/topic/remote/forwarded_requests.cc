#include "brokers/topic/remote/forwarded_requests.h"

#include <algorithm>

#include "brokers/common/limit_checks.h"
#include "brokers/topic/subscribers/subscriber_admission.h"

namespace mirrorbus::broker {

bool ForwardedRequests::HasPublisher(uint64_t session) const {
  return std::ranges::any_of(requests_, [session](const auto& entry) {
    return entry.first.session == session && entry.second.publish;
  });
}

ForwardedRequests::Forwarded* ForwardedRequests::Open(ChannelId id, const Requester& requester,
                                                      std::optional<PublisherRequest> publish) {
  if (direct()) {
    context_.effects.End(id, ReadOnlyRelay());
    return nullptr;
  }
  Forwarded& forwarded = requests_[id] = {std::move(publish)};
  if (!CanForward(requester, context_.broker_id)) return nullptr;
  forwarded.upstream_channel = uplink_->Open(*this);
  by_upstream_channel_[forwarded.upstream_channel] = id;
  return &forwarded;
}

void ForwardedRequests::Publish(const PublisherRequest& request) {
  Forwarded* forwarded = Open(request.id, request.requester, request);
  if (forwarded == nullptr) return;
  fb::PublishT note = request.requester.Sign(request.note, context_.broker_id);
  note.channel = forwarded->upstream_channel;
  uplink_->Post(std::move(note));
  // A publisher gives up on a silent link sooner than this broker does. Its old channel closes
  // after the new request, so that no standby gets the topic in between.
  const auto old = std::ranges::find_if(requests_, [&](const auto& entry) {
    const std::shared_ptr<PublisherProxy>& proxy = entry.second.proxy;
    return proxy && proxy->IsFor(request) && proxy->Transferring();
  });
  if (old != requests_.end()) Reopen(old->first);
  forwarded->proxy = interrupted_ && interrupted_->IsFor(request)
                         ? std::exchange(interrupted_, nullptr)
                         : std::make_shared<PublisherProxy>(request, context_, *uplink_);
  forwarded->proxy->Open(request.id, forwarded->upstream_channel,
                         [this, id = request.id](const Refusal& refusal) { Refuse(id, refusal); });
}

void ForwardedRequests::Remove(ChannelId id, const Requester& requester) {
  if (const Forwarded* forwarded = Open(id, requester, std::nullopt)) {
    uplink_->Post(requester.Sign(
        fb::RemoveT{.channel = forwarded->upstream_channel, .topic = topic_}, context_.broker_id));
  }
}

void ForwardedRequests::OnVerdict(ChannelId id, const fb::Verdict& verdict) {
  const auto found = requests_.find(id);
  if (found != requests_.end() && found->second.proxy)
    uplink_->Post(ForwardedVerdict(verdict, found->second.upstream_channel));
}

void ForwardedRequests::Leave(ChannelId id, bool deliberate, Duration keep) {
  const auto node = requests_.extract(id);
  if (!node) return;
  const Forwarded& forwarded = node.mapped();
  context_.effects.Add(id, effect::DetachReplica{});
  if (by_upstream_channel_.erase(forwarded.upstream_channel) != 0)
    uplink_->Close(forwarded.upstream_channel, /*lost=*/!deliberate, keep);
  if (!deliberate && forwarded.proxy && forwarded.proxy->Transferring()) {
    interrupted_ = forwarded.proxy;
    interrupted_until_ = context_.now + sync::kTransferLife;
  }
  if (forwarded.proxy) forwarded.proxy->Close();
  events_.MarkDirty();
}

void ForwardedRequests::Sweep() {
  if (context_.now >= interrupted_until_) interrupted_.reset();
}

void ForwardedRequests::Refuse(ChannelId id, const Refusal& refusal) {
  context_.effects.Refuse(id, refusal);
  Leave(id, /*deliberate=*/true);
}

void ForwardedRequests::RefusePublishersIf(const TopicPart::PublisherCheck& check) {
  for (auto it = requests_.begin(); it != requests_.end();) {
    const std::optional<PublisherRequest>& publish = (it++)->second.publish;
    if (const auto refusal = publish ? check(*publish) : std::nullopt)
      Refuse(publish->id, *refusal);
  }
}

void ForwardedRequests::OnNote(uint32_t channel, const fb::Note& note) {
  const ChannelId id = by_upstream_channel_.at(channel);
  const Forwarded& forwarded = requests_.at(id);
  if (const fb::Outcome* outcome = note.body_as_Outcome()) {
    if (!forwarded.publish && outcome->code() == 0) events_.OnErased();
    Leave(id, /*deliberate=*/true);
    context_.effects.End(id, wire::StatusOf(*outcome));
  } else if (note.body_as_Reopen() != nullptr) {
    Reopen(id);
  } else if (forwarded.proxy && !forwarded.proxy->OnNote(note)) {
    ++inputs_dropped_;
  }
}

void ForwardedRequests::OnAck(uint32_t channel, const sync::Sender& sender) {
  requests_.at(by_upstream_channel_.at(channel)).proxy->OnAck(sender);
}

void ForwardedRequests::Reopen(ChannelId id) {
  Leave(id, /*deliberate=*/false, ClientTimeout(context_.options));
  context_.effects.Add(id, effect::ReopenRequest{topic_});
}

void ForwardedRequests::ReopenAll() {
  while (!requests_.empty()) Reopen(requests_.begin()->first);
}

}  // namespace mirrorbus::broker
