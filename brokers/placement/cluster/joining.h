// Between a broker and its node: the options that go in, and the news that comes out.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "brokers/placement/cluster/node.h"
#include "brokers/server/hub.h"

namespace mirrorbus::cluster {

absl::Status CheckClusterOptions(const BrokerOptions& options);

// `endpoints` are those that the broker has bound.
absl::StatusOr<std::unique_ptr<Node>> JoinAs(const BrokerOptions& options,
                                             const std::vector<std::string>& endpoints,
                                             std::function<void()> on_news);

void Tell(broker::Hub& hub, ClusterUpdate news, wire::Time now);

}  // namespace mirrorbus::cluster
