#include "brokers/server/endpoints.h"

#include <algorithm>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "brokers/common/refusals.h"
#include "brokers/storage/sqlite/endpoint_folder.h"
#include "lib/transport/keys.h"
#include "lib/transport/zmq/zmq_network.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kMostDefaultIoThreads = 8;

int IoThreads(const BrokerOptions& options) {
  if (options.io_threads != 0) return static_cast<int>(options.io_threads);
  return static_cast<int>(
      std::clamp<size_t>(std::thread::hardware_concurrency() / 2, 1, kMostDefaultIoThreads));
}

bool AsksForFreePort(const std::string& endpoint) {
  return endpoint.starts_with("tcp://") && (endpoint.ends_with(":*") || endpoint.ends_with(":0"));
}

}  // namespace

bool IsWildcard(const std::string& endpoint) {
  return endpoint.find('*') != std::string::npos || endpoint.starts_with("tcp://0.0.0.0:") ||
         endpoint.starts_with("tcp://[::]:");
}

bool StoresByEndpoint(const BrokerOptions& options) {
  return !options.state_folder.empty() && options.data.empty() && options.upstream.empty() &&
         options.cluster.empty();
}

absl::StatusOr<std::unique_ptr<transport::Socket>> Listen(const BrokerOptions& options,
                                                          const transport::Security& security,
                                                          std::vector<std::string>& bound) {
  constexpr int kMostTries = 100;
  bound.resize(options.listen.size());
  for (int tries = 0; tries < kMostTries; ++tries) {
    MB_ASSIGN_OR_RETURN(std::unique_ptr<transport::Socket> socket,
                        transport::Socket::Make(transport::SocketKind::kRouter, 0,
                                                /*monitored=*/false, security, IoThreads(options)));
    // A port that has a data folder is not free: its topics are another broker's.
    bool taken = false;
    for (size_t i = 0; i < bound.size(); ++i) {
      if (!AsksForFreePort(options.listen[i])) continue;
      MB_ASSIGN_OR_RETURN(bound[i], socket->Bind(options.listen[i]));
      taken |= StoresByEndpoint(options) &&
               storage::HoldsFiles(storage::FolderOfEndpoint(options.state_folder, bound[i]));
    }
    if (taken) continue;
    for (size_t i = 0; i < bound.size(); ++i) {
      if (AsksForFreePort(options.listen[i])) continue;
      MB_ASSIGN_OR_RETURN(bound[i], socket->Bind(options.listen[i]));
    }
    return socket;
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("every free port that was tried has a data folder in ", options.state_folder));
}

absl::StatusOr<std::string> Advertised(const BrokerOptions& options,
                                       const std::vector<std::string>& bound) {
  if (!options.advertise.empty()) return options.advertise;
  const auto tcp = std::ranges::find_if(
      bound, [](const std::string& endpoint) { return endpoint.starts_with("tcp://"); });
  if (tcp != bound.end() && !IsWildcard(*tcp)) return *tcp;
  return absl::InvalidArgumentError(
      "the cluster's other brokers cannot tell where this one is from where it listens: set "
      "advertise, as in --advertise tcp://HOST:PORT");
}

absl::StatusOr<Dial> MakeDial(const BrokerOptions& options, const std::vector<std::string>& bound,
                              const transport::Poller& poller) {
  transport::Security security{.server_key = options.upstream_key};
  if (!options.cluster.empty() && !options.access.secret_key.empty()) {
    MB_ASSIGN_OR_RETURN(security.server_key, transport::PublicKeyOf(options.access.secret_key));
  }
  if (!security.server_key.empty()) security.secret_key = options.access.secret_key;
  Dial dial = [security, &poller](const std::string& endpoints) {
    auto network =
        transport::MakeNetwork(endpoints, /*bind=*/false, BusOptions().high_water_mark, security);
    if (network.ok()) poller.Add((*network)->fd(), /*auxiliary=*/true);
    return network;
  };
  if (options.upstream.empty()) return dial;
  for (const absl::string_view endpoint : absl::StrSplit(options.upstream, ',')) {
    if (std::ranges::count(bound, std::string(absl::StripAsciiWhitespace(endpoint))) != 0)
      return RelayLoop();
  }
  MB_RETURN_IF_ERROR(dial(options.upstream).status());
  return dial;
}

}  // namespace mirrorbus::broker
