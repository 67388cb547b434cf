// The boundary between protocol logic and whatever moves its bytes.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>

#include "lib/wire/body.h"

namespace mirrorbus::wire {

using Time = std::chrono::steady_clock::time_point;
inline constexpr Time kNever = Time::max();

// Frames travel in pieces of at most this. A slow link makes them smaller.
inline constexpr size_t kPieceBytes = size_t{128} << 10;
// No ZeroMQ part may be larger.
inline constexpr size_t kMaxPartBytes = size_t{16} << 20;

// `route` is a ROUTER's peer, or the prefix of a direct message; otherwise it is empty.
struct Message {
  std::string_view route;
  std::span<const uint8_t> envelope;
  Body piece;
  // On a message that a socket with keys received: its sender's public key. Empty over inproc.
  std::string_view key;
};

class MessageSink {
 public:
  virtual ~MessageSink() = default;
  // Never blocks: a message that finds no room is lost. False if the peer is known to be gone.
  virtual bool Send(const Message& message) = 0;
};

}  // namespace mirrorbus::wire
