// The broker's own authorities for maps: one that small topics share, and one per large topic.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <string>

#include "brokers/common/broker_context.h"
#include "brokers/maps/dedicated_host.h"

namespace mirrorbus::broker {

// The broker sends it the messages for those authorities. Each authority is a session with a route
// of its own.
class MapHosts final : public wire::MessageSink {
 public:
  using Packet = HostBus::Packet;

  MapHosts(BrokerContext& context, bool durable, uint64_t seed, wire::Time now)
      : context_(context),
        durable_(durable),
        shared_(context.options, durable, context.wall_micros, seed, now),
        random_(~seed) {}

  bool Has(const std::string& topic) const { return Shares(topic) || routes_.contains(topic); }
  // The topic is hosted on the broker's own thread, with other topics.
  bool Shares(const std::string& topic) const { return shared_.Has(topic); }
  absl::Status Open(const std::string& topic, bool large, wire::Time now);
  // The caller has ended the authority's hold on the topic, if it had one.
  void Close(const std::string& topic);

  // False for an authority that has gone, so that the hub ends its session.
  bool Send(const wire::Message& message) override;
  // Returns the authorities' messages for the broker.
  std::deque<Packet> Poll(wire::Time now);
  wire::Time Deadline() const;

 private:
  BrokerContext& context_;
  const bool durable_;
  HostBus shared_;
  std::mt19937_64 random_;
  std::map<std::string, DedicatedHost, std::less<>> dedicated_;  // By route.
  std::map<std::string, std::string> routes_;                    // Of those, by topic.
  uint64_t last_dedicated_ = 0;
};

}  // namespace mirrorbus::broker
