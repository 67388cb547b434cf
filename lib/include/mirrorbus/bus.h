// The entry point: one connection, shared by any number of topics.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/bus_options.h"
#include "mirrorbus/directory.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/link_stats.h"
#include "mirrorbus/mirror.h"
#include "mirrorbus/publisher.h"
#include "mirrorbus/service.h"

namespace mirrorbus {

namespace client {
class BusCore;
}

// A Bus and its handles belong to one thread at a time; only Wake is safe from any. Handles keep
// the connection open. Start order never matters: a peer that is not there yet is a state of the
// handle, not an error here. Endpoints are tcp://HOST:PORT, ipc://PATH or inproc://NAME.
class Bus {
 public:
  // With several endpoints, separated by commas, it takes the first that answers.
  static absl::StatusOr<Bus> ViaBroker(std::string_view endpoints, const BusOptions& options = {});
  // The direct wiring. Such a bus either publishes or subscribes, and opens its socket at the
  // first call that says which; that call reports an address in use.
  static absl::StatusOr<Bus> Bind(std::string_view endpoint, const BusOptions& options = {});
  static absl::StatusOr<Bus> Connect(std::string_view endpoint, const BusOptions& options = {});

  // A topic name has 1 to 255 bytes, and no control characters. With PublishOptions::maps, a topic
  // needs no types.
  template <class... Types>
  absl::StatusOr<Publisher> Publish(std::string_view topic, const PublishOptions& options = {}) {
    return OpenPublisher(topic, {Traits<Types>::Descriptor()...}, options);
  }
  // The topic must have at least one of the types. Those that it lacks stay empty.
  template <class... Types>
  absl::StatusOr<Mirror> Subscribe(std::string_view topic, const SubscribeOptions& options = {}) {
    return OpenMirror(topic, {Traits<Types>::Descriptor()...}, options);
  }

  // These need a broker. RemoveTopic polls the bus, and refuses a topic that has a publisher.
  absl::StatusOr<Directory> Watch(std::string_view prefix = "");
  absl::Status RemoveTopic(std::string_view topic, Duration timeout);
  // Claims the topics under a prefix, to publish them on demand.
  absl::StatusOr<Service> Serve(std::string_view prefix, const ServeOptions& options = {});

  // These replace the token or its callback. Paused mirrors go on, with their pending writes.
  absl::Status SetToken(std::string token);
  absl::Status SetToken(GetToken get_token);
  // Why the newest token was refused, or its callback failed. An earlier token may still hold.
  absl::Status token_status() const;

  // Does the bus's work and runs callbacks. Returns true once a handle has news or Wake was called,
  // and false when the timeout passes or a signal arrives first. Inside a callback it does nothing,
  // and the Wait functions fail. An exception from a callback leaves through Poll, once the
  // frame's other callbacks have run.
  bool Poll(Duration timeout = Duration::zero());
  // Safe from any thread, and from a signal handler.
  void Wake() const;

  // For other event loops: call Poll when fd() is readable, or at NextDeadline at the latest. Ask
  // for the deadline after your last call on the bus or its handles.
  int fd() const;
  std::chrono::steady_clock::time_point NextDeadline() const;

  // After binding to port `*`, this has the real port.
  std::string endpoint() const;
  // OK while the peer is heard, and for a bus that binds. Otherwise it names each endpoint that is
  // being tried, and why it is not connected: "tcp://a:7400: connection refused".
  absl::Status connection() const;
  // In the direct wiring, the times and rates are those of the peer that was heard last.
  LinkStats link() const;

 private:
  friend struct detail::Access;
  explicit Bus(std::shared_ptr<client::BusCore> core) : core_(std::move(core)) {}
  absl::StatusOr<Publisher> OpenPublisher(std::string_view topic,
                                          const std::vector<detail::Bytes>& descriptors,
                                          const PublishOptions& options);
  absl::StatusOr<Mirror> OpenMirror(std::string_view topic,
                                    const std::vector<detail::Bytes>& descriptors,
                                    const SubscribeOptions& options);

  std::shared_ptr<client::BusCore> core_;
};

}  // namespace mirrorbus
