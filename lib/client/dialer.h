// The calling side of a session with a broker: greets it, and does so again after a loss.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "lib/sync/link.h"
#include "lib/transport/network.h"

namespace mirrorbus::client {

class Dialer {
 public:
  class Listener : public sync::Link::Handler {
   public:
    // There is a link, with no channels.
    virtual void OnWelcome() = 0;
    // There no longer is.
    virtual void OnLost() = 0;
    // The broker says not to try again. Stop using the dialer.
    virtual void OnRefused(const absl::Status& cause) = 0;
  };

  // It gives up on an endpoint that is silent for `timeout`.
  Dialer(transport::Network& network, Duration timeout, sync::ReplicaSet& replicas,
         Listener& listener, wire::Time now);

  // These are as in Session.
  void Receive(const wire::Message& message, wire::Time now);
  void OnDisconnected(wire::Time now);
  void Flush(wire::Time now);
  wire::Time Deadline() const;

  std::optional<sync::Link> link;

 private:
  Duration heartbeat() const { return timeout_ / sync::kBeatsPerTimeout; }
  wire::Time GiveUpAt() const {
    return link ? std::min(link->last_heard() + timeout_, give_up_) : give_up_;
  }
  void Restart(wire::Time now);
  void MoveOnSoon(wire::Time at);
  void OnAnswer(const fb::Envelope& envelope, wire::Time now);

  transport::Network& network_;
  const Duration timeout_;
  sync::ReplicaSet& replicas_;
  Listener& listener_;
  uint64_t nonce_ = 0;
  size_t found_full_ = 0;  // Brokers with no room, since the last session.
  wire::Time give_up_;
  wire::Time next_hello_;
};

}  // namespace mirrorbus::client
