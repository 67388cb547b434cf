// What a mirror says about itself. docs/reference/guarantees.md explains each state.
#pragma once

#include <cstdint>
#include <string_view>

namespace mirrorbus {

enum class MirrorState {
  kConnecting,  // It has never held a state.
  kAbsent,      // The other side answers, but has no commit of this topic.
  kVerified,    // It holds exactly the state of last_commit().
  kRepairing,   // It is behind or damaged, and is recovering.
  kStale,       // It keeps its data, but its source is silent, gone or behind it.
  kFailed,      // See Mirror::status.
  kPaused,      // Its token or credential was refused. It keeps its data and its pending writes.
};

// "connecting", "verified" and so on.
std::string_view ToString(MirrorState state);

enum class RepairMethod { kDelta, kRanges, kBaseline };

struct MirrorStats {
  uint64_t frames = 0;            // Whole frames received, replies included.
  uint64_t bytes = 0;             // Of all pieces of frames, as they arrive, with headers.
  uint64_t frames_lost = 0;       // Gaps in the frame numbers.
  uint64_t frames_refused = 0;    // Malformed frames.
  uint64_t frames_dropped = 0;    // Frames that had to wait, and found no room.
  uint64_t stale_refs = 0;        // Updates and removals of entities that are not the ones held.
  uint64_t divergences = 0;       // Digests that disagreed, with no loss to explain it.
  uint64_t baselines = 0;         // Whole states taken, the first included.
  uint64_t repairs = 0;           // Recoveries that needed no baseline.
  uint64_t range_repairs = 0;     // Those of the repairs that compared digests by slot range.
  uint64_t frames_abandoned = 0;  // Frames that arrived in part, and were given up.
};

}  // namespace mirrorbus
