// Starts a session with a broker by sending Hellos, and starts another when that one is lost.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "lib/sync/link/link.h"
#include "lib/transport/network.h"

namespace mirrorbus::client {

class Dialer {
 public:
  class SessionListener : public sync::Link::Handler {
   public:
    // A session has begun: `link` is set, and has no channels yet.
    virtual void OnWelcome() = 0;
    // The session has ended, and `link` is unset.
    virtual void OnLost() = 0;
    // The broker says not to try again. Stop using the dialer.
    virtual void OnRefused(const absl::Status& cause) = 0;
    // The token for the next Hello. If there is none yet, the Hello waits for a later Flush.
    virtual std::optional<std::string> TokenForHello(wire::Time) { return ""; }
    // Returns whether another token is worth a try. If not, OnRefused follows.
    virtual bool OnTokenRefused(const absl::Status& /*cause*/, wire::Time) { return false; }
    // How many channels the listener will open in its next session.
    virtual size_t CountChannels() const { return 0; }
  };

  // A session that is silent for `timeout` is ended. `network` decides how long connecting may
  // take.
  Dialer(transport::Network& network, Duration timeout, sync::ReplicaSet& replicas,
         SessionListener& listener, wire::Time now);

  // These are as in Session.
  void Receive(const wire::Message& message, wire::Time now);
  void OnDisconnected(wire::Time now);
  void Flush(wire::Time now);
  wire::Time Deadline() const;

  // Ends the session, or forgets the Hellos that are on their way, and greets afresh.
  void Restart(wire::Time now);

  bool awaits_token() const { return awaits_token_; }

  bool is_broker = false;  // Hellos say that the caller is another broker.
  std::optional<sync::Link> link;
  uint64_t token_life_us = 0;        // As the last Welcome said.
  uint32_t most_pending_writes = 0;  // As the last Welcome said.

 private:
  Duration heartbeat() const { return timeout_ / sync::kBeatsPerTimeout; }
  wire::Time SilentAt() const { return link ? link->last_heard() + timeout_ : silent_at_; }
  void OnError(const absl::Status& cause, wire::Time now);
  void SayHello(wire::Time now);
  void MoveOnSoon(wire::Time at);
  void OnAnswer(const fb::Envelope& envelope, wire::Time now);

  transport::Network& network_;
  const Duration timeout_;
  sync::ReplicaSet& replicas_;
  SessionListener& listener_;
  wire::EnvelopeReader reader_;
  uint64_t nonce_ = 0;
  uint64_t former_session_ = 0;
  std::set<std::string> found_full_;  // Endpoints with no room, since the last session.
  wire::Time silent_at_;              // When to give up waiting for a Welcome.
  wire::Time move_on_at_ = wire::kNever;
  wire::Time next_hello_;
  Duration hello_interval_{};
  bool awaits_token_ = false;
};

}  // namespace mirrorbus::client
