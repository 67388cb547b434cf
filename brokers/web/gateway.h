// Carries the messages of one WebSocket to the broker and back, without reading them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "brokers/web/gate.h"
#include "brokers/web/port.h"
#include "lib/transport/socket.h"

namespace mirrorbus::web {

class Gateway final : public Conversation {
 public:
  // A client that acks only what it has read never has much more than its link's window waiting,
  // which is at most 32 MiB.
  static constexpr size_t kMaxQueuedBytes = size_t{40} << 20;

  struct Shared {
    const ServerOptions& options;
    const Gate& gate;
    PortCounters& counters;
    std::set<Gateway*> all;
  };

  Gateway(Shared& shared, const Request& handshake, WebSocket& socket);
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway() override;

  // Closes it unless the gate, which has changed, would still let it in as the same user.
  void Review();

  void OnMessage(bool text, std::span<const uint8_t> message) override;
  void OnReadable() override;
  void OnLate() override;

 private:
  void OnToken(std::string token);
  void Refuse(Refusal reason, uint16_t code, const std::string& cause);

  Shared& shared_;
  WebSocket& socket_;
  const std::string origin_;
  const std::string host_;
  // Nothing for a signed token, which the broker judges from the Hello on.
  std::optional<std::string> token_;
  std::string user_;
  std::unique_ptr<transport::Socket> dealer_;  // Once it is admitted.
};

}  // namespace mirrorbus::web
