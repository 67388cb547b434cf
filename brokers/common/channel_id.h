// Names one channel of one client session, without giving access to that session.
#pragma once

#include <compare>
#include <cstdint>
#include <utility>

namespace mirrorbus::broker {

struct ChannelId {
  uint64_t session = 0;  // Random, and known only to the session's two ends.
  uint32_t channel = 0;
  // Where the SessionPort keeps the session. Slots are reused, so this is no part of the identity.
  uint32_t slot = 0;

  friend bool operator==(ChannelId a, ChannelId b) { return std::is_eq(a <=> b); }
  friend std::strong_ordering operator<=>(ChannelId a, ChannelId b) {
    return std::pair(a.session, a.channel) <=> std::pair(b.session, b.channel);
  }
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, ChannelId id) {
    return Hash::combine(std::move(hash), id.session, id.channel);
  }
};

}  // namespace mirrorbus::broker
