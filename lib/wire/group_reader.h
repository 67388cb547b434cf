// Checks the groups of a frame from the network. Nothing here changes a store.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "lib/wire/frame.h"

namespace mirrorbus::wire {

template <class... Parts>
absl::Status BadFrame(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("bad frame: ", parts...));
}

// Appends the frame's groups to `contents`.
absl::Status ReadGroups(const Frame& frame, const state::Store& store, const ReceiverLimits& limits,
                        Contents& contents);

}  // namespace mirrorbus::wire
