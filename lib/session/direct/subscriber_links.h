// A direct publisher's link to each subscriber, which carries what is not broadcast.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "lib/sync/link/link.h"
#include "lib/sync/send/topic_source.h"

namespace mirrorbus::client {

// A link begins with a subscriber's first envelope for it, and a sender with the first request on
// its channel. Each ends once it has not been used for sync::kTransferLife.
class SubscriberLinks {
 public:
  static constexpr size_t kMaxLinks = 16384;
  static constexpr size_t kMaxSenders = size_t{1} << 20;  // Over all links.
  using FindSource = absl::FunctionRef<sync::TopicSource*(std::string_view topic)>;

  // `replicas` is empty, and only collects the links' figures.
  SubscriberLinks(uint64_t publisher, Duration heartbeat, wire::MessageSink& outlet,
                  sync::ReplicaSet& replicas)
      : publisher_(publisher), heartbeat_(heartbeat), outlet_(outlet), replicas_(replicas) {}

  // Returns false, having done nothing, if a limit on links or senders has been reached.
  bool Receive(const fb::Envelope& envelope, const wire::Message& message, FindSource find,
               wire::Time now);
  void OnCommit(const sync::TopicSource& source);
  void Remove(const sync::TopicSource& source);
  void Flush(wire::Time now);
  wire::Time Deadline() const { return alarms_.empty() ? wire::kNever : alarms_.begin()->first; }

 private:
  struct ServedChannel {
    sync::TopicSource* source = nullptr;
    wire::Time last_used;
    bool push = false;
  };
  struct LinkToSubscriber {
    LinkToSubscriber(const SubscriberLinks& links, uint64_t id, wire::Time now);
    sync::Link link;
    std::map<uint32_t, ServedChannel> channels;
    wire::Time alarm = wire::kNever;
    wire::Time next_sweep;
  };
  using Channels = std::map<uint32_t, ServedChannel>;

  void OnRequest(LinkToSubscriber& subscriber, const fb::Request& request,
                 sync::TopicSource& source, wire::Time now);
  void SetPush(LinkToSubscriber& subscriber, Channels::iterator channel, bool push);
  Channels::iterator Close(LinkToSubscriber& subscriber, Channels::iterator channel);
  void Sweep(LinkToSubscriber& subscriber, wire::Time now);
  void SetAlarm(LinkToSubscriber& subscriber, wire::Time time);

  const uint64_t publisher_;
  const Duration heartbeat_;
  wire::MessageSink& outlet_;
  sync::ReplicaSet& replicas_;
  std::map<uint64_t, LinkToSubscriber> subscribers_;  // By reply id.
  std::set<std::pair<wire::Time, uint64_t>> alarms_;
  // The reply ids and channels that get each source's commits on their links.
  std::map<const sync::TopicSource*, std::set<std::pair<uint64_t, uint32_t>>> pushed_;
  size_t senders_ = 0;
};

}  // namespace mirrorbus::client
