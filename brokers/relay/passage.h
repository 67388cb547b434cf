// A publisher's way through a broker that is not its topic's home.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "brokers/claims.h"
#include "brokers/relay/uplink.h"
#include "lib/sync/source.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

// It is a replica of the publisher and the source of the home, so that each hop has its own pace.
// It acks only what the home has acked.
class Passage final : sync::Replica::Listener, public std::enable_shared_from_this<Passage> {
 public:
  // `refuse` ends the publisher, at the end of a step.
  Passage(const Claim& claim, Uplink& uplink, uint32_t channel, const BrokerOptions& options,
          std::function<void(const Refusal&)> refuse);

  // From the home. False for an input that the publisher has no room for.
  bool OnNote(const fb::Note& note, Time now);
  void OnAck(const sync::Feed& feed);

 private:
  void OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) override;
  std::optional<sync::Position> ToAck(const sync::Position&) const override { return acked_; }
  bool TakesViews() const override { return false; }
  void OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) override;
  void OnDisturbed() override { source_.Reset(nullptr); }
  void OnReplaced(const state::Store*) override { OnDisturbed(); }
  void OnStepped() override;

  const Claim claim_;
  Uplink& uplink_;
  const uint32_t channel_;
  const std::function<void(const Refusal&)> refuse_;
  sync::Replica replica_;
  sync::Source source_;
  std::optional<sync::Position> acked_;
  std::optional<Refusal> fault_;
};

}  // namespace mirrorbus::broker
