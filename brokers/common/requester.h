// On whose behalf a request is made: the session's own user, or a client behind a relay.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "brokers/access/principal.h"

namespace mirrorbus::broker {

struct Requester : Principal {
  std::vector<uint32_t> via;  // The ids of the brokers that have forwarded the request.

  bool relayed() const { return !via.empty(); }
  bool HasPassed(uint32_t broker) const { return std::ranges::count(via, broker) != 0; }
  // Names this requester in a note that `broker` forwards to the next broker.
  template <class Note>
  Note Sign(Note note, uint32_t broker) const {
    note.user = user;
    note.claims = claims_json();
    note.via = via;
    note.via.push_back(broker);
    return note;
  }
};

}  // namespace mirrorbus::broker
