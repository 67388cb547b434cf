// An ordinary client that is the authority for some topics' maps. Its messages stay in memory.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/wire/message.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::broker {

// A HostBus shares no mutable data with the hub, so any one thread at a time may use it.
class HostBus {
 public:
  struct Packet {
    std::vector<uint8_t> envelope;
    wire::Body piece;
    std::string route;
  };

  HostBus(const BrokerOptions& options, bool durable, std::function<int64_t()> wall_micros,
          uint64_t seed, wire::Time now);
  HostBus(const HostBus&) = delete;
  HostBus& operator=(const HostBus&) = delete;
  ~HostBus();

  bool Has(const std::string& topic) const { return topics_.contains(topic); }
  absl::Status Open(const std::string& topic, wire::Time now);
  void Close(const std::string& topic);

  void Deliver(Packet packet);
  // Returns the bus's messages for the hub, and drops the topics whose publishers have failed.
  std::deque<Packet> Poll(wire::Time now);
  wire::Time Deadline() const { return deadline_; }

 private:
  class MemoryNetwork;

  const BrokerOptions& options_;
  const bool durable_;
  MemoryNetwork* network_;
  std::optional<Bus> bus_;
  std::map<std::string, Publisher> topics_;
  std::list<Publisher> closing_;
  wire::Time deadline_;
  wire::Time next_sweep_;
};

}  // namespace mirrorbus::broker
