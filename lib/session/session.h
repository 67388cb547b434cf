// A bus's side of the protocol, in one of the wirings. It has no socket and no clock.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "lib/session/channels.h"
#include "lib/session/session_token.h"
#include "lib/sync/receive/replica_set.h"
#include "lib/transport/network.h"
#include "lib/wire/envelope.h"
#include "mirrorbus/bus_options.h"

namespace mirrorbus::client {

class Session {
 public:
  Session(transport::Network& network, const BusOptions& options)
      : network_(network), options_(options) {}
  virtual ~Session() = default;

  // A session is given only what its role allows. `owner` keeps a subscription alive through its
  // own callbacks.
  virtual absl::Status Add(PublisherChannel&, Time) { return absl::UnimplementedError(""); }
  virtual absl::Status Add(MirrorChannel&, const std::shared_ptr<void>& /*owner*/, Time) {
    return absl::UnimplementedError("");
  }
  virtual void Add(DirectoryChannel&) {}
  virtual void Add(ServiceChannel&) {}
  virtual void Add(OneShotRequest&) {}
  virtual void Remove(const Channel& channel) = 0;
  virtual void OnCommit(PublisherChannel&, Time) {}
  // Subscribes afresh, so that the other side stops sending frames until the mirror requests some.
  virtual void Resubscribe(MirrorChannel&) {}
  // Sends a note to the broker. It is dropped while there is no session.
  template <class Note>
  void Post(Note note) {
    PostBody(wire::Note(std::move(note)));
  }
  // The bytes of frames and notes that the broker has read in this session.
  virtual uint64_t payload_acked() const { return 0; }
  // The broker's limit on one mirror's unconfirmed writes. 0 is none.
  virtual size_t most_pending_writes() const { return 0; }
  // Call this after the channel's credential has been replaced.
  virtual void SendCredential(MirrorChannel&) {}
  // Call this after `token` has been replaced.
  virtual void SendToken(Time) {}
  // Runs the application's callbacks for tokens and credentials that are due.
  virtual void AskApplication(Time) {}
  virtual Time NextCallbackTime() const { return wire::kNever; }

  virtual void Receive(const wire::Message& message, Time now) = 0;
  virtual void OnDisconnected(Time now) = 0;
  // Fails every handle, for good.
  virtual void Fail(const absl::Status& cause) = 0;
  // Acts on timers, and sends what is due. Call it after Receive has had all that is waiting, or
  // a backlog would look like silence.
  virtual void Flush(Time now) = 0;
  virtual Time Deadline() const = 0;

  sync::ReplicaSet replicas;
  SessionToken token;       // Unused in the direct wiring.
  bool has_events = false;  // Something that an application could be waiting for has changed.

 protected:
  virtual void PostBody(fb::NoteBodyUnion&& /*body*/) {}
  Duration heartbeat() const { return options_.timeout / sync::kBeatsPerTimeout; }

  transport::Network& network_;
  const BusOptions options_;
  uint32_t last_channel_ = 0;
  absl::Status failure_;  // The cause that Fail was given.
};

std::unique_ptr<Session> MakeBrokerSession(transport::Network& network, const BusOptions& options,
                                           Time now);

}  // namespace mirrorbus::client
