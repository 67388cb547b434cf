// A ZeroMQ socket that speaks in our messages, and throws nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/transport/security.h"
#include "lib/wire/message.h"

namespace mirrorbus::transport {

enum class SocketKind { kRouter, kDealer, kXpub, kXsub };

SocketKind PeerOf(SocketKind kind);

// All sockets of a process share one context, so that inproc endpoints meet.
class Socket : public wire::MessageSink {
 public:
  // What a monitored socket's connections did since it was last asked.
  struct Activity {
    bool handshake_done = false;
    bool disconnected = false;
    bool closed_in_handshake = false;  // A connection closed before its handshake ended.
    bool key_refused = false;
    bool unreachable = false;  // A connection could not be opened.
    // How things stand now.
    bool open = false;  // There is a connection.
    bool up = false;    // And its handshake has ended.
  };

  // `high_water_mark` applies to frames in the direct wiring. `io_threads` is for the whole
  // process, and counts only if that has no other socket.
  static absl::StatusOr<std::unique_ptr<Socket>> Make(SocketKind kind, int high_water_mark,
                                                      bool monitored, const Security& security = {},
                                                      int io_threads = 1);
  // The kind of socket that this process has bound at an inproc endpoint.
  static std::optional<SocketKind> BoundInProcess(const std::string& endpoint);

  // Returns the endpoint as bound. Beyond loopback it needs a secret key, or `insecure`.
  // Not for a monitored socket.
  virtual absl::StatusOr<std::string> Bind(const std::string& endpoint) = 0;
  virtual absl::Status Connect(const std::string& endpoint) = 0;
  // A DEALER's routing id, for the connections that it makes from now on.
  virtual absl::Status SetRoute(std::string_view route) = 0;
  virtual void Subscribe(std::string_view prefix, bool on) = 0;
  // Lets queued messages go out for a moment after the socket closes. By default they are dropped.
  virtual void LingerOnClose() = 0;
  // Replaces Security::allowed_keys. Peers that are connected stay so: judge their messages by
  // Message::key, which is in Z85.
  virtual void Allow(const std::vector<std::string>& keys) = 0;
  // Handshakes that were refused because their key was not allowed.
  virtual uint64_t keys_refused() const = 0;

  // As Network::Receive. A message of the wrong shape arrives with no envelope.
  virtual bool Receive(wire::Message& message) = 0;
  virtual bool Readable() = 0;
  virtual int fd() const = 0;
  virtual Activity ReadMonitor() = 0;
  virtual int monitor_fd() const = 0;
};

}  // namespace mirrorbus::transport
