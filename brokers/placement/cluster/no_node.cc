// In place of node.cc, where libpq is missing.
#include "brokers/placement/cluster/node.h"

namespace mirrorbus::cluster {

absl::StatusOr<std::unique_ptr<Node>> Node::Join(const Options& /*options*/) {
  return absl::UnimplementedError(
      "this mirrorbus cannot join a cluster: it was built without libpq 14 or later");
}

}  // namespace mirrorbus::cluster
