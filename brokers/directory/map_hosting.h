// Which topics have this broker as the authority for their shared maps.
#pragma once

#include <optional>

#include "absl/strings/str_cat.h"
#include "brokers/common/broker_context.h"
#include "brokers/maps/map_hosts.h"
#include "brokers/topic/topic.h"

namespace mirrorbus::broker {

// As a sink, it takes the messages for the hosts' sessions.
class MapHosting final : public wire::MessageSink {
 public:
  MapHosting(BrokerContext& context, bool durable) : context_(context), durable_(durable) {}

  bool Has(const Topic& topic) const { return hosts_ && hosts_->Has(topic.name()); }
  bool Send(const wire::Message& message) override { return hosts_->Send(message); }
  Time Deadline() const { return hosts_ ? hosts_->Deadline() : wire::kNever; }
  // Returns the hosts' messages for the hub. Call it only once Deadline() has come.
  auto Poll(Time now) { return hosts_->Poll(now); }

  // Does nothing unless the topic is hosted, which only a local topic can be.
  void Close(Topic& topic) {
    if (!Has(topic)) return;
    topic.local()->EndHost();
    hosts_->Close(topic.name());
  }

  // Opens or closes the topic's host, as its subscribers and publishers now require. A topic that
  // has grown large moves from the shared host to one of its own.
  void Review(Topic& topic, Time now) {
    if (Has(topic)) {
      if (!topic.MayHost()) return Close(topic);
      if (!hosts_->Shares(topic.name()) || !topic.local()->IsLarge()) return;
      Close(topic);
    }
    if (!topic.subscriptions().wants_maps() || !topic.MayHost()) return;
    if (!hosts_) hosts_.emplace(context_, durable_, context_.random(), now);
    if (const absl::Status opened = hosts_->Open(topic.name(), topic.local()->IsLarge(), now);
        !opened.ok())
      context_.Log(absl::StrCat("cannot host topic \"", topic.name(), "\": ", opened.message()));
  }

 private:
  BrokerContext& context_;
  const bool durable_;
  std::optional<MapHosts> hosts_;  // Made when the first map is asked for.
};

}  // namespace mirrorbus::broker
