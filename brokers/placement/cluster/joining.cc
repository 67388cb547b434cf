#include "brokers/placement/cluster/joining.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "brokers/common/log.h"
#include "lib/transport/endpoint.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cluster {
namespace {

// Nobody can connect to all addresses, or to any port.
bool IsWildcard(const std::string& endpoint) {
  return endpoint.find('*') != std::string::npos || endpoint.starts_with("tcp://0.0.0.0:") ||
         endpoint.starts_with("tcp://[::]:");
}

absl::StatusOr<std::string> Advertised(const BrokerOptions& options,
                                       const std::vector<std::string>& endpoints) {
  if (!options.advertise.empty()) return options.advertise;
  const auto tcp = std::ranges::find_if(
      endpoints, [](const std::string& endpoint) { return endpoint.starts_with("tcp://"); });
  if (tcp != endpoints.end() && !IsWildcard(*tcp)) return *tcp;
  return absl::InvalidArgumentError(
      "the cluster's other brokers cannot tell where this one is from where it listens: set "
      "advertise, as in --advertise tcp://HOST:PORT");
}

}  // namespace

absl::Status CheckClusterOptions(const BrokerOptions& options) {
  if (options.cluster.empty()) {
    if (options.advertise.empty() && options.cluster_password.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError("advertise and the database's password need a cluster");
  }
  if (!options.data.empty()) {
    return absl::InvalidArgumentError(
        "a broker of a cluster stores its topics in PostgreSQL, so it has no data folder");
  }
  if (options.takeover < std::chrono::seconds(1) || options.takeover > std::chrono::minutes(1))
    return absl::InvalidArgumentError("the takeover time must be from 1 to 60 seconds");
  if (options.advertise.empty()) return absl::OkStatus();
  if (const absl::Status sound = transport::CheckEndpoint(options.advertise); !sound.ok())
    return absl::InvalidArgumentError(absl::StrCat("advertise: ", sound.message()));
  if (!IsWildcard(options.advertise)) return absl::OkStatus();
  return absl::InvalidArgumentError("advertise must name one host and one port");
}

absl::StatusOr<std::unique_ptr<Node>> JoinAs(const BrokerOptions& options,
                                             const std::vector<std::string>& endpoints,
                                             std::function<void()> on_update) {
  MB_ASSIGN_OR_RETURN(std::string endpoint, Advertised(options, endpoints));
  return Node::Join({.url = options.cluster,
                     .password = options.cluster_password,
                     .allow_async = options.cluster_allow_async,
                     .endpoint = std::move(endpoint),
                     .takeover = options.takeover,
                     .log = options.log ? broker::StandardErrorLog() : nullptr,
                     .on_update = std::move(on_update)});
}

}  // namespace mirrorbus::cluster
