// The prefixes of the direct wiring. Topic names have no control characters, so none can collide.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/state/hash.h"

namespace mirrorbus::client {

inline constexpr std::string_view kBeatPrefix = "\x02";

// The prefix ends in a zero, because a subscription to "a" would otherwise receive "ab".
inline std::string TopicPrefix(std::string_view topic) { return std::string(topic) + '\0'; }

inline std::string ReplyPrefix(uint64_t reply_id) {
  return std::string("\x03").append(reinterpret_cast<const char*>(&reply_id), sizeof reply_id);
}

inline uint64_t TopicHash(std::string_view topic) {
  return state::Hash({reinterpret_cast<const uint8_t*>(topic.data()), topic.size()});
}

}  // namespace mirrorbus::client
