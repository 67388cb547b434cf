// Carries the messages of one WebSocket to the broker and back, without reading them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "brokers/http/http_access_policy.h"
#include "brokers/http/listener/http_listener.h"
#include "lib/transport/zmq/socket.h"

namespace mirrorbus::http {

class WebSocketGateway;

// What the gateways of one server share.
struct GatewayContext {
  const HttpServerOptions& options;
  const HttpAccessPolicy& policy;
  HttpCounters& counters;
  std::set<WebSocketGateway*> all;
};

class WebSocketGateway final : public WebSocketHandler {
 public:
  // A client that acks only what it has read never has much more than its link's window waiting,
  // which is at most 32 MiB.
  static constexpr size_t kMaxQueuedBytes = size_t{40} << 20;

  WebSocketGateway(GatewayContext& context, const HttpRequest& handshake, WebSocket& socket);
  WebSocketGateway(const WebSocketGateway&) = delete;
  WebSocketGateway& operator=(const WebSocketGateway&) = delete;
  ~WebSocketGateway() override;

  // Call it when the policy changes. The WebSocket stays only if it is still the same allowed user.
  void CloseIfNoLongerAllowed();

  void OnMessage(bool text, std::span<const uint8_t> message) override;
  void OnReadable() override;
  void OnAdmissionTimeout() override;

 private:
  void OnToken(std::string token);
  void Refuse(HttpRefusal reason, uint16_t code, const std::string& cause);

  GatewayContext& context_;
  WebSocket& socket_;
  const std::string origin_;
  const std::string host_;
  // Not kept for a signed token: the broker checks those itself, from the Hello on.
  std::optional<std::string> token_;
  std::string user_;
  std::unique_ptr<transport::Socket> dealer_;  // To the broker. Null until a token is accepted.
};

}  // namespace mirrorbus::http
