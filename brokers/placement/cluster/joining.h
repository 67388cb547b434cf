// Checks a broker's options for a cluster, and joins the cluster with them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "brokers/placement/cluster/node.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::cluster {

absl::Status CheckClusterOptions(const BrokerOptions& options);

// `endpoints` are those that the broker has bound.
absl::StatusOr<std::unique_ptr<Node>> JoinAs(const BrokerOptions& options,
                                             const std::vector<std::string>& endpoints,
                                             std::function<void()> on_update);

}  // namespace mirrorbus::cluster
