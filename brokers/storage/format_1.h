// Reads the frames that release 0.1 stored. They stay until their topic is next compacted.
#pragma once

#include "absl/status/statusor.h"
#include "lib/wire/body.h"

namespace mirrorbus::storage {

// Rewrites a stored frame of format 1 in today's format. Gives any other as it is.
absl::StatusOr<wire::Body> UpgradeFrame(wire::Body frame);

}  // namespace mirrorbus::storage
