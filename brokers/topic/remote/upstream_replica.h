// A relay's copy of a topic, or of the cells that its subscribers view.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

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
  // `on_stepped` may drop the stream.
  UpstreamReplica(const std::string& topic, Need need, Uplink& uplink, sync::Offloader& offloader,
                  uint32_t seed, std::function<void()> on_stepped);

  Need need() const { return need_; }
  uint32_t channel() const { return channel_; }
  const sync::Replica& replica() const { return replica_; }
  uint64_t commits() const { return commits_; }
  // Why a direct publisher cannot be followed.
  const absl::Status& failure() const { return subscription_.failure; }
  // Its riders view more cells than the upstream can list.
  bool crowded() const { return crowded_; }
  // It holds what the upstream now serves, which may be nothing.
  bool fresh() const;
  bool open() const { return open_; }
  // The upstream's word, but for the epoch.
  SubscriberSet::News News() const;

  // The uplink is up.
  void Open(Uplink::User& user, Time now);
  void OnDown();
  void Close();
  void OnNote(const fb::Note& note, Time now);
  // From now on the audience is served from this copy, whenever that is verified. Returns whether
  // it has just begun to be.
  bool Serve(SubscriberSet& audience);

 private:
  void OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) override;
  void OnDisturbed() override;
  void OnReplaced(const state::Store*) override { OnDisturbed(); }
  void OnStepped() override;

  const Need need_;
  Uplink& uplink_;
  std::function<void()> on_stepped_;
  sync::Replica replica_;
  client::MirrorChannel subscription_;
  uint32_t channel_ = 0;
  bool open_ = false;
  bool told_ = false;  // By a Serving, in this session.
  bool crowded_ = false;
  SubscriberSet* audience_ = nullptr;  // While it is served from this copy.
  uint64_t published_ = 0;
  uint64_t commits_ = 0;
};

}  // namespace mirrorbus::broker
