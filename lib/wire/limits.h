// What a receiver lets one topic grow to.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "lib/state/store.h"
#include "mirrorbus/detail/nested.h"

namespace mirrorbus::wire {

struct Contents;
struct Frame;

// By default, only the protocol's own limits.
struct ReceiverLimits {
  size_t entities = SIZE_MAX;
  size_t bytes = SIZE_MAX;  // Of memory, with the long values of the frame in hand on top.
  size_t value_bytes = state::kMaxValueBytes;
  int nesting = schema::kMaxDepth;
  size_t commit_bytes = SIZE_MAX;  // Of a frame that carries one commit.
};

enum class Limit { kEntities, kBytes, kValueBytes, kNesting, kCommitBytes };

// Notes the limit in `contents`, and returns ResourceExhausted with a message that names it.
absl::Status OverLimit(Limit limit, absl::string_view what, size_t count,
                       const ReceiverLimits& limits, Contents& contents);

// A frame that merges commits, or carries part of a state, has a size that its sender's library
// chose. So this refuses only a frame that is too large because one commit was.
absl::Status CheckCommitBytes(const Frame& frame, bool has_digests, Contents& contents,
                              const ReceiverLimits& limits);

// Whether the entities and bytes stay within their limits if the frame is applied.
absl::Status CheckGrowth(const Frame& frame, Contents& contents, const state::Store& store,
                         const ReceiverLimits& limits);

}  // namespace mirrorbus::wire
