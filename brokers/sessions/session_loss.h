// How long the topics that a session publishes are kept for it, once the session has ended.
#pragma once

#include <algorithm>

#include "absl/status/status.h"
#include "brokers/topic/publishers/publisher_election.h"

namespace mirrorbus::broker {

// How a channel ends. The defaults are those of a client that closes it.
struct CloseTerms {
  bool deliberate = true;
  Duration keep{};  // If the channel publishes a topic, no other publisher gets it for this long.
};

struct SessionLoss {
  bool map_host = false;
  bool relay = false;
  absl::Status cut_off;  // Why the broker ended the session for good, if it did.
  // The broker reset the session, lost its lease, fell silent, or had too much unread in it. None
  // of these says that the client has died.
  bool interrupted = false;
  Duration silent_for{};  // By the serving clock.

  CloseTerms Terms(Duration client_timeout) const {
    // A client whose token no longer holds may come back with another.
    const bool expelled = !cut_off.ok() && !absl::IsUnauthenticated(cut_off);
    // The end of a relay's session, even for good, says nothing about the publishers behind it.
    if (map_host || (expelled && !relay)) return {expelled};
    if (relay || interrupted)
      return {expelled, std::max(client_timeout - silent_for, Duration::zero())};
    // The connection of a client that was well served has closed, so it has most likely died.
    return {expelled, PublisherElection::kGrace};
  }
};

}  // namespace mirrorbus::broker
