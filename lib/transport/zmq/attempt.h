// One socket that connects to one address, and what has become of it so far.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lib/transport/os/connect_probe.h"
#include "lib/transport/os/poller.h"
#include "lib/transport/zmq/diagnosis.h"
#include "lib/transport/zmq/socket.h"

namespace mirrorbus::transport {

// What all the sockets of one bus have in common.
struct SocketSetup {
  SocketKind kind;
  int high_water_mark;
  const Security& security;
  const Poller& poller;
};

// ZeroMQ tries the address again by itself after each failure, for as long as the attempt lives.
class Attempt {
 public:
  enum class Stage {
    kOpening,      // No answer yet.
    kHandshaking,  // The connection is open.
    kUp,
    kUnreachable,        // Of late, the connection could not be opened.
    kClosedInHandshake,  // Of late, the peer closed it before the handshake ended.
  };
  struct ReadResult {
    bool disconnected = false;
    absl::Status failure;  // As Events::failure.
  };

  // `endpoint` is the user's name for `address`, which needs no look-up.
  static absl::StatusOr<std::shared_ptr<Attempt>> Start(const SocketSetup& setup,
                                                        const std::string& endpoint,
                                                        const std::string& address, wire::Time now);
  Attempt(const SocketSetup& setup, std::string endpoint, std::string address,
          std::unique_ptr<Socket> socket, wire::Time now);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  // Call it whenever an auxiliary descriptor is ready.
  ReadResult Read(wire::Time now);

  Socket& socket() const { return *socket_; }
  Stage state() const { return state_; }
  // When it began or last failed.
  wire::Time since() const { return since_; }
  // Why the connection is not up.
  std::string cause() const;

 private:
  void OnUnreachable(wire::Time now);
  absl::Status Diagnose(const Socket::Activity& activity);

  const SocketSetup setup_;
  const std::string endpoint_;
  const std::string address_;
  const std::unique_ptr<Socket> socket_;
  Stage state_ = Stage::kOpening;
  wire::Time since_;
  std::optional<ConnectProbe> probe_;
  wire::Time next_probe_;
  int connect_error_ = 0;
  std::optional<Diagnosis> diagnosis_;
  bool diagnosed_ = false;
};

}  // namespace mirrorbus::transport
