// A publisher and a subscriber on simulated time, with one narrow or long link between them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "mirrorbus/bus.h"
#include "tests/simulation/network/net.h"
#include "world_mirrorbus.h"

namespace mirrorbus::sim {

// Which link is the slow one.
enum class Hop {
  kToSubscriber,
  kFromPublisher,
  kToRelay,
  kFromRelay,      // The publisher is behind the relay.
  kRelayToClient,  // The subscriber's, behind a relay.
  kClientToRelay,  // The publisher's, behind a relay.
  kDirect,
};

// The two programs' clocks agree with neither each other's nor the brokers'.
class LinkRig {
 public:
  LinkRig(Hop hop, const Path& slow, uint64_t seed = 1);
  ~LinkRig();

  Time now() const { return net.now(); }
  Bus& publishing() { return *publishing_; }
  Bus& subscribing() { return *subscribing_; }
  // What the slow link has carried in the direction of frames.
  uint64_t bytes() const { return upwards_ ? path.bytes_up : path.bytes_down; }
  Duration TimeFor(size_t bytes) const;

  Publisher Publish(const std::string& topic, const PublishOptions& options = {});
  Mirror Subscribe(const std::string& topic, const SubscribeOptions& options = {});
  // Gives this many entities, in cell 1, new values that cannot be compressed, and commits.
  void Write(Publisher& publisher, size_t entities, size_t bytes_each);
  // How long ago the publisher made the commit that the mirror shows, by the simulation's clock.
  Duration TrueAge(const Mirror& mirror) const;
  PublisherTime publishers_clock() const;

  // Calls `each` at this interval, from now on, in place of the last such call.
  void Every(Duration interval, std::function<void()> each);
  void Run(Duration time);
  // False if the time passes first.
  bool RunUntil(const std::function<bool()>& done, Duration most);

  Dice dice;
  Path path;
  Net net;
  bool publisher_frozen = false;
  Duration subscriber_polls_every{};

 private:
  void Step(Time until);

  const bool upwards_;
  Port* publisher_port_ = nullptr;
  Port* subscriber_port_ = nullptr;
  std::optional<Bus> publishing_;
  std::optional<Bus> subscribing_;
  std::vector<Time> committed_at_;  // By tick.
  Duration interval_{};
  std::function<void()> each_;
  Time next_call_ = wire::kNever;
  Time next_poll_;
};

}  // namespace mirrorbus::sim
