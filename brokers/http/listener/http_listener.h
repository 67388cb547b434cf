// A listening socket that speaks HTTP and WebSocket on a thread of its own, on which it makes
// every call below. It keeps Boost.Beast, which is slow to compile, in one file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "brokers/http/listener/http_message.h"

namespace mirrorbus::http {

inline constexpr char kSubprotocol[] = "mirrorbus.v1";

// One accepted WebSocket. It outlives its handler.
class WebSocket {
 public:
  virtual ~WebSocket() = default;
  // Until this is called, messages must be small and a timeout runs. After it, the handler is told
  // whenever `fd` is readable.
  virtual void Admit(size_t max_message_bytes, int fd) = 0;
  virtual void Send(std::vector<uint8_t> message) = 0;
  virtual size_t queued_bytes() const = 0;
  // Drops what is queued. The handler gets no more calls, and is destroyed later.
  virtual void Close(uint16_t code, const std::string& reason) = 0;
};

class WebSocketHandler {
 public:
  virtual ~WebSocketHandler() = default;
  virtual void OnMessage(bool text, std::span<const uint8_t> message) = 0;
  virtual void OnReadable() = 0;
  // WebSocket::Admit was not called in time.
  virtual void OnAdmissionTimeout() = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  virtual void OnRequest(const HttpRequest& request, Responder reply) = 0;
  // Returns a response to refuse a WebSocket handshake, or nothing to accept it.
  virtual std::optional<HttpResponse> CheckHandshake(const HttpRequest& request) = 0;
  virtual std::unique_ptr<WebSocketHandler> MakeWebSocketHandler(const HttpRequest& request,
                                                                 WebSocket& socket) = 0;
};

class HttpListener {
 public:
  // `address` is numeric.
  static absl::StatusOr<std::unique_ptr<HttpListener>> Listen(const std::string& address,
                                                              uint16_t port, size_t max_connections,
                                                              HttpHandler& handler,
                                                              HttpCounters& counters);
  virtual ~HttpListener() = default;

  virtual uint16_t port() const = 0;
  // Runs a task on the listener's thread, and waits for it.
  virtual void Call(std::function<void()> task) = 0;
  // Ends the thread. Replies may still be made, and go nowhere.
  virtual void Stop() = 0;
};

}  // namespace mirrorbus::http
