// The broker's own authority for shared maps: an ordinary client, whose messages stay in memory.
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

// As an outlet, it takes the hub's messages.
class Host final : public wire::Outlet {
 public:
  struct Packet {
    std::vector<uint8_t> envelope;
    wire::Body piece;
  };

  Host(const BrokerOptions& options, bool durable, std::function<int64_t()> wall_micros,
       uint64_t seed, wire::Time now);
  ~Host() override;

  bool Has(const std::string& topic) const { return topics_.contains(topic); }
  absl::Status Open(const std::string& topic, wire::Time now);
  // The hub has ended its claim, if it had one.
  void Close(const std::string& topic);

  bool Send(const wire::Message& message) override;
  // Returns its messages for the hub.
  std::deque<Packet> Poll(wire::Time now);
  wire::Time Deadline() const { return deadline_; }

 private:
  class Pipe;

  const BrokerOptions& options_;
  const bool durable_;
  Pipe* pipe_;
  std::optional<Bus> bus_;
  std::map<std::string, Publisher> topics_;
  std::list<Publisher> closing_;
  wire::Time deadline_;
  wire::Time next_sweep_;
};

}  // namespace mirrorbus::broker
