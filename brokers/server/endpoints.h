// A broker's endpoints: those that it listens on, the one that it advertises, and those it dials.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "brokers/topic/remote/uplink.h"
#include "lib/transport/os/poller.h"
#include "lib/transport/zmq/socket.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

// Whether it stands for all addresses, or for any port. Nobody can connect to such an endpoint.
bool IsWildcard(const std::string& endpoint);
// Whether the broker's data folder is chosen by the endpoint that it listens on.
bool StoresByEndpoint(const BrokerOptions& options);

// Fills `bound`, in the order of BrokerOptions::listen.
absl::StatusOr<std::unique_ptr<transport::Socket>> Listen(const BrokerOptions& options,
                                                          const transport::Security& security,
                                                          std::vector<std::string>& bound);
// Where the cluster's other brokers reach this one.
absl::StatusOr<std::string> Advertised(const BrokerOptions& options,
                                       const std::vector<std::string>& bound);
// For connections to other brokers, which are auxiliary descriptors of `poller`.
absl::StatusOr<Dial> MakeDial(const BrokerOptions& options, const std::vector<std::string>& bound,
                              const transport::Poller& poller);

}  // namespace mirrorbus::broker
