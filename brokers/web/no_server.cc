// Takes the server's place in a build with MIRRORBUS_HTTP off.
#include "brokers/web/server.h"

namespace mirrorbus::web {

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& /*options*/) {
  return absl::UnimplementedError(
      "this build has no HTTP port: it was made with MIRRORBUS_HTTP off");
}

}  // namespace mirrorbus::web
