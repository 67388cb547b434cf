// Frames, as the rest of the library sees them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/state/change_set.h"
#include "lib/state/store.h"
#include "lib/wire/body.h"

namespace mirrorbus::wire {

// As fb::FrameKind.
enum class FrameKind : uint8_t { kDelta, kBaseline, kRanges, kDigests, kMark };

inline constexpr size_t kMaxFrameBytes = size_t{1} << 30;

// ---- Writing. Values always come from the store's last commit.

struct FrameSpec {
  FrameKind kind = FrameKind::kDelta;
  uint64_t base = 0;
  const state::ChangeSet* changes = nullptr;
  std::span<const state::SlotRange> ranges;
  bool range_digests = false;
  size_t max_bytes = kMaxFrameBytes;
};

// Nothing if the values would exceed spec.max_bytes.
std::optional<Body> EncodeFrame(const state::Store& store, const FrameSpec& spec);

// Every slot of every collection.
std::vector<state::SlotRange> AllSlots(const state::Store& store);

// Stamps whole the entities at the start of `wanted`, up to about `budget` bytes but at least one.
// Returns the ranges that they cover.
std::vector<state::SlotRange> ChooseRanges(const state::Store& store,
                                           std::span<const state::SlotRange> wanted, size_t budget,
                                           state::ChangeSet& changes);

// ---- Reading, in three steps, of which only the last changes anything.

// A sound FlatBuffer, with its fixed fields read.
struct Frame {
  Body body;
  FrameKind kind = FrameKind::kDelta;
  uint64_t base = 0;
  state::Head head;
};

absl::StatusOr<Frame> OpenFrame(Body body);

// What a frame names, checked against a store's types. It points into the frame.
struct Contents {
  struct Values {
    state::Bytes columns;
    std::span<const Cell> cells;  // Empty if all are 0.
  };
  state::ChangeSet changes;
  std::vector<Values> values;  // One for each group.
  std::vector<state::SlotRange> ranges;
};

absl::Status CheckFrame(const Frame& frame, const state::Store& store, Contents& contents);

// Returns the number of stale references. It leaves the store's head alone.
uint64_t ApplyFrame(const Contents& contents, state::Store& store);

// For the first frame of a baseline: an empty store of its types, and the slots to fill.
struct Opening {
  std::unique_ptr<state::Store> store;
  std::vector<state::SlotRange> slots;
};
absl::StatusOr<Opening> ReadOrigin(const Frame& frame);

// The ranges in which a checked frame's range digests differ from the store's.
std::vector<state::SlotRange> DifferingRanges(const Frame& frame, const state::Store& store);

}  // namespace mirrorbus::wire
