// A broker's HTTP port: health, metrics, the inspector and WebSocket clients. It is only a client
// of the broker, on threads of its own. docs/operations/monitoring.md is the manual.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "brokers/http/inspector/field_to_json.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::http {

struct BearerToken {
  std::string secret;  // 16 to 256 of: letters, digits and - . _ ~ + / =
  std::string user;    // Whose rights it has. Unused if the broker has no users.
};

// Who may use the port. With no tokens, users or JWT keys, whoever reaches it may.
struct HttpAccessOptions {
  std::vector<BearerToken> tokens;
  bool broker_has_users = false;
  JwtOptions jwt;  // The broker's.
  // Pages that may open a WebSocket, beside the port's own and those on loopback:
  // "https://app.example", or "*".
  std::vector<std::string> origins;
  // Names by which a port with no tokens may be reached, beside localhost and IP addresses.
  std::vector<std::string> hosts;
};

struct HttpServerOptions {
  // HOST:PORT, with an IP address or localhost. Port `*` or 0 takes a free one.
  std::string listen;
  // One of the broker's inproc endpoints.
  std::string broker;
  HttpAccessOptions admission;
  // Listen beyond loopback even with no tokens.
  bool insecure = false;
  size_t max_connections = 4096;
  // The most that one WebSocket message may have.
  size_t max_message_bytes = size_t{16} << 20;
  // Both functions are called on the server's threads.
  std::function<absl::Status()> health;
  FieldToJson field_to_json;
};

// Serves until it is destroyed. Destroy it before the broker.
class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const HttpServerOptions& options);
  virtual ~HttpServer() = default;

  // "http://HOST:PORT", as bound.
  virtual std::string url() const = 0;
  // Replaces the access rules, and closes the WebSockets that they refuse. On failure nothing
  // changes.
  virtual absl::Status Reload(const HttpAccessOptions& admission) = 0;
};

}  // namespace mirrorbus::http
