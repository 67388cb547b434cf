// What a bus has measured of its connection. See docs/guide/networks.md.
#pragma once

#include <cstdint>

#include "mirrorbus/entity.h"

namespace mirrorbus {

// The times and rates are zero until they have been measured.
struct LinkStats {
  Duration round_trip{};  // Smoothed, with any queue on the way.
  // The bytes a second that the link has been seen to deliver, from here and to here. A link that
  // is never filled may carry more.
  double send_rate = 0;
  double receive_rate = 0;
  // Of all messages, with their envelopes.
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  // In the direct wiring: messages from peers for which there was no room.
  uint64_t links_refused = 0;
};

// One client, as its authority sees it.
struct ClientLink {
  Duration round_trip{};  // From the authority to the client and back, through every broker.
  Duration lag{};  // How long the oldest frame that the client has not acked has been under way.
};

}  // namespace mirrorbus
