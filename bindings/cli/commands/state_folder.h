// Where `broker` stores when it is given no data folder.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace mirrorbus::cli {

// "mirrorbus" in $XDG_STATE_HOME; or a systemd service's $STATE_DIRECTORY; or "mirrorbus" in
// .local/state of the user's home. It need not exist.
absl::StatusOr<std::string> StateFolder();

// Whether this process could make the folder, or write in it if it is there. It changes nothing.
absl::Status CheckWritable(const std::string& folder);

}  // namespace mirrorbus::cli
