// A bus's timeouts, keys and token.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "mirrorbus/credential.h"

namespace mirrorbus {

struct BusOptions {
  // After this much silence mirrors say stale, and the bus reconnects. In the direct wiring give
  // both sides the same value: the publisher sends six heartbeats in this time.
  Duration timeout = std::chrono::seconds(3);
  // A handle that closes waits for its commits or writes to be confirmed, until they have made no
  // progress for this long.
  Duration linger = std::chrono::milliseconds(500);
  // Direct wiring: messages that may wait for one peer before ZeroMQ drops newer ones.
  int high_water_mark = 1000;

  // CURVE keys, in Z85 as `mirrorbus keygen` prints them. This side's secret key:
  std::string secret_key;
  // The public key of the broker, or of the side that binds.
  std::string server_key;
  // For the side that binds: the public keys that may connect.
  std::vector<std::string> allowed_keys;
  // Allows binding beyond loopback with no keys.
  bool insecure = false;

  // A signed token (JWT) for a broker that takes them. With one, `secret_key` may be left empty.
  std::string token;
  // In its place: asked at each connection, and again before its token expires.
  GetToken get_token;
};

}  // namespace mirrorbus
