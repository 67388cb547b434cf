// Finds out why handshakes fail. ZeroMQ does not say, and a peer that is dying fails them too.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "lib/transport/os/poller.h"
#include "lib/transport/zmq/socket.h"

namespace mirrorbus::transport {

absl::Status WrongPeer(const std::string& endpoint, SocketKind ours, SocketKind theirs);
absl::Status KeyRefused(const std::string& endpoint, const Security& security);

// Explains one socket's failures at one endpoint. Its probes are auxiliary descriptors.
class Diagnosis {
 public:
  // `endpoint` is the user's name for `address`, which needs no look-up.
  Diagnosis(std::string endpoint, std::string address, SocketKind kind, const Security& security,
            const Poller& poller);
  Diagnosis(const Diagnosis&) = delete;
  Diagnosis& operator=(const Diagnosis&) = delete;
  ~Diagnosis();

  void OnClosedInHandshake();
  // The cause, once it is known.
  absl::Status Read();

 private:
  class MechanismProbe;

  void CloseMechanismProbe();

  const std::string endpoint_;
  const std::string address_;
  const SocketKind kind_;
  const Security& security_;
  const Poller& poller_;
  std::map<SocketKind, std::unique_ptr<Socket>> other_kinds_;
  std::unique_ptr<MechanismProbe> mechanism_probe_;
  int failed_while_alive_ = 0;
};

}  // namespace mirrorbus::transport
