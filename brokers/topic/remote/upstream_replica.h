// A relay's copy of a topic, or of the cells that its subscribers view.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "brokers/topic/port/topic_part.h"
#include "brokers/topic/remote/uplink.h"
#include "brokers/topic/subscribers/subscriber_set.h"

namespace mirrorbus::broker {

// How much of a topic a subscriber needs its relay to hold. Each covers those before it.
enum class Need {
  kCells,
  kPlain,  // The publisher's own frames, unless that is an authority.
  kEverything,
};

class UpstreamReplica final : sync::Replica::Listener,
                              public std::enable_shared_from_this<UpstreamReplica> {
 public:
  // `on_stepped` may drop this copy.
  UpstreamReplica(const std::string& topic, Need need, Uplink& uplink, sync::Offloader& offloader,
                  uint32_t seed, std::function<void()> on_stepped);

  Need need() const { return need_; }
  uint32_t channel() const { return channel_; }
  const sync::Replica& replica() const { return replica_; }
  IngestCounters counters() const { return IngestCounters::Of(replica_, commits_); }
  // Why a direct publisher cannot be followed.
  const absl::Status& failure() const { return subscription_.failure; }
  // The relay's subscribers view more cells than the upstream can list.
  bool crowded() const { return crowded_; }
  // The copy holds what the upstream now serves, which may be nothing.
  bool fresh() const;
  bool open() const { return state_ != SubscriptionState::kClosed; }
  // What the upstream says of the topic, apart from the epoch.
  ServingStatus Status() const;

  // Subscribes upstream. The uplink is up.
  void Open(Uplink::ChannelOwner& owner, Time now);
  void OnDown();
  void Close();
  void OnNote(const fb::Note& note, Time now);
  // From now on the subscribers are served from this copy, whenever it is verified. Returns whether
  // that has just begun.
  bool Serve(SubscriberSet& subscribers);

 private:
  // kAnswered once a broker has sent a Serving note, in this session.
  enum class SubscriptionState { kClosed, kRequested, kAnswered };

  void OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) override;
  bool TakesTiers() const override { return false; }
  void OnDisturbed() override;
  void OnReplaced(const state::Store*) override { OnDisturbed(); }
  void OnStepped() override;

  const Need need_;
  Uplink& uplink_;
  std::function<void()> on_stepped_;
  sync::Replica replica_;
  client::MirrorChannel subscription_;
  uint32_t channel_ = 0;
  SubscriptionState state_ = SubscriptionState::kClosed;
  bool crowded_ = false;
  SubscriberSet* subscribers_ = nullptr;  // While they are served from this copy.
  uint64_t published_ = 0;
  uint64_t commits_ = 0;
};

}  // namespace mirrorbus::broker
