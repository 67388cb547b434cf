// The authority for one large topic's maps, which runs in the steps of an offloader of its own.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "brokers/common/broker_context.h"
#include "brokers/maps/host_bus.h"
#include "lib/sync/offloader.h"

namespace mirrorbus::broker {

// No write says beforehand how long it will take, so every poll of its bus is a step.
class DedicatedHost {
 public:
  DedicatedHost(BrokerContext& context, bool durable, uint64_t seed, wire::Time now);
  DedicatedHost(const DedicatedHost&) = delete;
  DedicatedHost& operator=(const DedicatedHost&) = delete;
  // The destructor does not wait for a step: the bus is freed on the executor, once that has ended.
  ~DedicatedHost();

  absl::Status Open(const std::string& topic, int64_t wall_micros, wire::Time now);
  // The host's publisher has failed, and the topic may be opened anew.
  bool failed() const { return failed_; }

  // The link's window bounds what waits.
  void Deliver(HostBus::Packet packet) { inbox_.push_back(std::move(packet)); }
  // Returns some messages of the last step or, with none left, starts the next if that is due.
  std::deque<HostBus::Packet> Poll(int64_t wall_micros, wire::Time now);
  wire::Time Deadline() const;

 private:
  // All that a step touches.
  struct Shared;

  const std::shared_ptr<sync::Offloader> offloader_;
  std::shared_ptr<Shared> shared_;
  std::deque<HostBus::Packet> inbox_;
  bool failed_ = false;
};

}  // namespace mirrorbus::broker
