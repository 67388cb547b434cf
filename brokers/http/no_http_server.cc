// Takes the server's place in a build with MIRRORBUS_HTTP off.
#include "brokers/http/http_server.h"

namespace mirrorbus::http {

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const HttpServerOptions& /*options*/) {
  return absl::UnimplementedError(
      "this build has no HTTP port: it was made with MIRRORBUS_HTTP off");
}

}  // namespace mirrorbus::http
