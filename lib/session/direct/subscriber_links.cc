#include "lib/session/direct/subscriber_links.h"

#include "lib/session/direct/prefixes.h"
#include "schemas/invariant.h"

namespace mirrorbus::client {

SubscriberLinks::LinkToSubscriber::LinkToSubscriber(const SubscriberLinks& links, uint64_t id,
                                                    wire::Time now)
    : link(id, links.heartbeat_, links.outlet_, ReplyPrefix(id), links.replicas_, now,
           links.publisher_) {
  link.Ping();  // The subscriber needs our clock before its first frame.
}

bool SubscriberLinks::Receive(const fb::Envelope& envelope, const wire::Message& message,
                              FindSource find, wire::Time now) {
  const uint64_t id = envelope.session();
  if ((subscribers_.size() >= kMaxLinks && !subscribers_.contains(id)) ||
      (senders_ >= kMaxSenders && envelope.requests() != nullptr)) {
    ++replicas_.link_stats.links_refused;
    return false;
  }
  LinkToSubscriber& subscriber = subscribers_.try_emplace(id, *this, id, now).first->second;
  wire::ForEach(envelope.requests(), [&](const fb::Request& request) {
    if (sync::TopicSource* source = find(wire::Text(request.topic())))
      OnRequest(subscriber, request, *source, now);
  });
  sync::Link::Handler ignored;
  subscriber.link.Receive(envelope, message, now, ignored);
  SetAlarm(subscriber, {});
  return true;
}

void SubscriberLinks::OnRequest(LinkToSubscriber& subscriber, const fb::Request& request,
                                sync::TopicSource& source, wire::Time now) {
  auto channel = subscriber.channels.find(request.channel());
  if (channel != subscriber.channels.end() && channel->second.source != &source) {
    Close(subscriber, channel);
    channel = subscriber.channels.end();
  }
  if (channel == subscriber.channels.end()) {
    channel = subscriber.channels.emplace(request.channel(), ServedChannel{&source}).first;
    subscriber.link.AddSender(channel->first, source, subscriber.link.session() + channel->first,
                              sync::Sender::kNoPushes);
    ++senders_;
  }
  channel->second.last_used = now;
  SetPush(subscriber, channel, request.push());
}

void SubscriberLinks::SetPush(LinkToSubscriber& subscriber, Channels::iterator channel, bool push) {
  if (std::exchange(channel->second.push, push) == push) return;
  subscriber.link.WakeSender(channel->first)
      ->SetMinInterval(push ? Duration::zero() : sync::Sender::kNoPushes);
  auto& pushed = pushed_[channel->second.source];
  if (push) {
    pushed.emplace(subscriber.link.session(), channel->first);
  } else {
    pushed.erase({subscriber.link.session(), channel->first});
  }
  if (pushed.empty()) pushed_.erase(channel->second.source);
}

SubscriberLinks::Channels::iterator SubscriberLinks::Close(LinkToSubscriber& subscriber,
                                                           Channels::iterator channel) {
  SetPush(subscriber, channel, false);
  subscriber.link.RemoveSender(channel->first);
  --senders_;
  return subscriber.channels.erase(channel);
}

void SubscriberLinks::OnCommit(const sync::TopicSource& source) {
  const auto pushed = pushed_.find(&source);
  if (pushed == pushed_.end()) return;
  for (const auto& [id, channel] : pushed->second) {
    LinkToSubscriber& subscriber = subscribers_.at(id);
    subscriber.link.WakeSender(channel);
    SetAlarm(subscriber, {});
  }
}

void SubscriberLinks::Remove(const sync::TopicSource& source) {
  for (auto& [id, subscriber] : subscribers_) {
    for (auto it = subscriber.channels.begin(); it != subscriber.channels.end();)
      it = it->second.source == &source ? Close(subscriber, it) : std::next(it);
  }
}

// A sender that pushes is in use for as long as its frames are acked.
void SubscriberLinks::Sweep(LinkToSubscriber& subscriber, wire::Time now) {
  subscriber.next_sweep = now + sync::kTransferLife / 8;
  for (auto it = subscriber.channels.begin(); it != subscriber.channels.end();) {
    const sync::Sender& sender = *subscriber.link.FindSender(it->first);
    if (sender.HasPiece(now) || (sender.pushing() && sender.LagAt(now) < sync::kTransferLife))
      it->second.last_used = now;
    it = now - it->second.last_used > sync::kTransferLife ? Close(subscriber, it) : std::next(it);
  }
}

void SubscriberLinks::SetAlarm(LinkToSubscriber& subscriber, wire::Time time) {
  if (time == subscriber.alarm) return;
  alarms_.erase({std::exchange(subscriber.alarm, time), subscriber.link.session()});
  alarms_.emplace(time, subscriber.link.session());
}

void SubscriberLinks::Flush(wire::Time now) {
  MB_INVARIANT(alarms_.size() == subscribers_.size());
  while (Deadline() <= now) {
    const uint64_t id = alarms_.begin()->second;
    LinkToSubscriber& subscriber = subscribers_.at(id);
    if (subscriber.link.broken() || now - subscriber.link.last_heard() > sync::kTransferLife) {
      while (!subscriber.channels.empty()) Close(subscriber, subscriber.channels.begin());
      alarms_.erase(alarms_.begin());
      subscribers_.erase(id);
      continue;
    }
    if (now >= subscriber.next_sweep) Sweep(subscriber, now);
    subscriber.link.Flush(now);
    SetAlarm(subscriber, std::max(subscriber.link.Deadline(), now + Duration(1)));
  }
}

}  // namespace mirrorbus::client
