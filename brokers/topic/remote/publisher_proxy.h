// A publisher's way through a broker that is not its topic's home.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "brokers/topic/publishers/publisher_election.h"
#include "brokers/topic/remote/uplink.h"
#include "lib/sync/send/topic_source.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

// It is a replica of the publisher and the source of the home, so that each hop has its own pace.
// It acks only what the home has acked.
class PublisherProxy final : sync::Replica::Listener,
                             public std::enable_shared_from_this<PublisherProxy> {
 public:
  PublisherProxy(const Claim& claim, Uplink& uplink, sync::OffloaderSet& offloaders,
                 const BrokerOptions& options);
  PublisherProxy(const PublisherProxy&) = delete;
  PublisherProxy& operator=(const PublisherProxy&) = delete;
  ~PublisherProxy() override { offloader_->Close(); }

  // For the same publisher each time: a transfer that was cut, on either side, then goes on.
  // `refuse` ends the publisher, at the end of a step.
  void Open(const Claim& claim, uint32_t channel, std::function<void(const Refusal&)> refuse);
  void Close();
  bool Transferring(Time now) const;
  bool IsFor(const Claim& claim) const {
    return claim.epoch == claim_.epoch && claim.asker.user == claim_.asker.user;
  }

  // From the home. False for an input that the publisher has no room for.
  bool OnNote(const fb::Note& note, Time now);
  void OnAck(const sync::Sender& sender);

 private:
  void OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) override;
  std::optional<sync::Position> ToAck(const sync::Position&) const override { return acked_; }
  bool TakesViews() const override { return false; }
  void OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) override;
  void OnDisturbed() override { source_.Reset(nullptr); }
  void OnReplaced(const state::Store*) override { OnDisturbed(); }
  void OnStepped() override;
  void OnStateReadable();
  void OnStateWritable();

  Claim claim_;
  Uplink& uplink_;
  uint32_t channel_ = 0;
  std::function<void(const Refusal&)> refuse_;
  bool open_ = false;
  const std::shared_ptr<sync::Offloader> offloader_;
  sync::Replica replica_;
  sync::TopicSource source_;
  std::shared_ptr<sync::KeptFrames> kept_ = std::make_shared<sync::KeptFrames>();
  std::optional<sync::Position> acked_;
  std::optional<Refusal> fault_;
};

}  // namespace mirrorbus::broker
