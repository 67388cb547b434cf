#include "brokers/server/option_checks.h"

#include "absl/strings/str_cat.h"
#include "brokers/common/limit_checks.h"
#include "brokers/server/endpoints.h"
#include "lib/transport/endpoint.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kMaxIoThreads = 64;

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

}  // namespace

absl::Status CheckOptions(const BrokerOptions& options) {
  if (options.listen.empty())
    return absl::InvalidArgumentError("a broker needs an endpoint to listen on");
  if (options.client_timeout < std::chrono::milliseconds(10))
    return absl::InvalidArgumentError("the client timeout must be at least 10 ms");
  if (options.io_threads > kMaxIoThreads)
    return absl::InvalidArgumentError(absl::StrCat("io_threads is at most ", kMaxIoThreads));
  if (options.remember < Duration::zero())
    return absl::InvalidArgumentError("remember cannot be negative");
  if (options.unload_after < Duration::zero())
    return absl::InvalidArgumentError("the time after which topics are unloaded is negative");
  if (!options.upstream.empty() && !(options.data.empty() && options.cluster.empty()))
    return absl::InvalidArgumentError("a relay stores nothing: it takes no data folder or cluster");
  if (!options.upstream_key.empty() &&
      (options.upstream.empty() || options.access.secret_key.empty())) {
    return absl::InvalidArgumentError(
        "an upstream key needs an upstream, and a secret key of the relay's own");
  }
  if (!options.cluster.empty() && !options.access.jwt.keys.empty() &&
      options.access.secret_key.empty()) {
    return absl::InvalidArgumentError(
        "a cluster that takes tokens needs a secret key, by which its brokers know each other");
  }
  MB_RETURN_IF_ERROR(CheckClusterOptions(options));
  return CheckLimits(options.limits);
}

}  // namespace mirrorbus::broker
