// A bus's side of the protocol, in one of the wirings. It has no socket and no clock.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "lib/sync/replica_set.h"
#include "lib/sync/source.h"
#include "lib/transport/network.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::fb {
struct InputsT;
struct Listing;
struct Note;
}  // namespace mirrorbus::fb

namespace mirrorbus::client {

using wire::Time;

// What a session needs of each kind of handle. A handle removes itself before it dies.
struct Channel {
  std::string topic;  // For a watch, the prefix.
  uint32_t id = 0;
  absl::Status failure;
};

struct Publication : Channel {
  Publication(uint64_t epoch, const PublishOptions& options)
      : epoch(epoch), if_taken(options.if_taken), source(options.history_bytes) {}
  const uint64_t epoch;
  const IfTaken if_taken;
  sync::Source source;

  PublisherState claim = PublisherState::kConnecting;
  bool ever_granted = false;
  bool ever_waited = false;
  uint64_t displaced = 0;  // The epoch from which it took the topic.
  uint64_t confirmed = 0;  // The newest commit that the broker holds.
  std::function<void()> on_granted;
  std::function<void(const fb::Note&)> on_client_note;  // Only an authority has this.
};

struct Subscription : Channel {
  sync::Replica* replica = nullptr;
  Duration min_interval{};
  bool has_publisher = false;
  bool current = false;                // What is served is that publisher's state.
  std::optional<state::CellSet> view;  // Once it has had one, it always has.
  std::optional<ClientId> client;
  std::string token;
  uint64_t opener = 0;
  bool everything = false;
  std::function<void()> on_serving;
};

struct Watch : Channel {
  std::function<void()> on_restart;
  std::function<void(const fb::Listing&)> on_listing;
};

struct Removal : Channel {
  bool done = false;
};

class Session {
 public:
  Session(transport::Network& network, const BusOptions& options)
      : network_(network), options_(options) {}
  virtual ~Session() = default;

  // A session is given only what its role allows. `owner` keeps a subscription alive through its
  // own callbacks.
  virtual absl::Status Add(Publication&, Time) { return absl::UnimplementedError(""); }
  virtual absl::Status Add(Subscription&, const std::shared_ptr<void>& /*owner*/, Time) {
    return absl::UnimplementedError("");
  }
  virtual void Add(Watch&) {}
  virtual void Add(Removal&) {}
  virtual void Remove(const Channel& channel) = 0;
  virtual void OnCommit(Publication&, Time) {}
  virtual void SendView(const Subscription&) {}
  virtual void SendInputs(const Subscription&, fb::InputsT&) {}

  virtual void Receive(const wire::Message& message, Time now) = 0;
  virtual void OnDisconnected(Time now) = 0;
  // Fails every handle, for good.
  virtual void Fail(const absl::Status& cause) = 0;
  // Acts on timers, and sends what is due. Call it after Receive has had all that is waiting, or
  // a backlog would look like silence.
  virtual void Flush(Time now) = 0;
  virtual Time Deadline() const = 0;

  sync::ReplicaSet replicas;
  bool news = false;  // Something that an application could be waiting for has changed.

 protected:
  Duration heartbeat() const { return options_.timeout / sync::kBeatsPerTimeout; }

  transport::Network& network_;
  const BusOptions options_;
  uint32_t last_channel_ = 0;
};

std::unique_ptr<Session> MakeBrokerSession(transport::Network& network, const BusOptions& options,
                                           Time now);
std::unique_ptr<Session> MakeDirectPublisher(transport::Network& network,
                                             const BusOptions& options);
std::unique_ptr<Session> MakeDirectSubscriber(transport::Network& network,
                                              const BusOptions& options, Time now);

}  // namespace mirrorbus::client
