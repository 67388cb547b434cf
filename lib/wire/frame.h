// Frames, as the rest of the library sees them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/state/stamps/change_set.h"
#include "lib/state/store.h"
#include "lib/wire/body.h"
#include "lib/wire/groups/bits.h"
#include "lib/wire/groups/section.h"
#include "lib/wire/limits.h"

namespace mirrorbus::wire {

// As fb::FrameKind.
enum class FrameKind : uint8_t { kDelta, kBaseline, kRanges, kDigests, kMark };

inline constexpr size_t kMaxFrameBytes = size_t{1} << 30;

// ---- Writing. Values always come from the store's last commit.

// The first row at or after a slot that a receiver may see, or null. With an empty function it may
// see every row.
using Visible = std::function<const uint8_t*(uint32_t collection, uint32_t slot)>;

struct FrameSpec {
  FrameKind kind = FrameKind::kDelta;
  uint64_t base = 0;
  const state::ChangeSet* changes = nullptr;
  std::span<const state::SlotRange> ranges;
  bool range_digests = false;
  size_t max_bytes = kMaxFrameBytes;

  // For a view.
  const state::Head* view_head = nullptr;
  const state::CellSet* view = nullptr;
  std::span<const uint8_t> tiers;  // With `view`, these two are as in fb::Frame.
  uint8_t tier_count = 0;
  uint8_t trailing_from = 0;
  std::span<const Cell> entered;
  const Section* groups = nullptr;  // In place of `changes`.
  Visible visible;
};

// Nothing if the values would exceed spec.max_bytes.
std::optional<Body> EncodeFrame(const state::Store& store, const FrameSpec& spec);

// The varints with which a frame's `packed` starts.
inline constexpr size_t kMaxFrameNumbersBytes = 50;
uint8_t* PutFrameNumbers(uint8_t* out, const state::Head& head, uint64_t base, bool of_view,
                         size_t work);

// Every slot of every collection.
std::vector<state::SlotRange> AllSlots(const state::Store& store);

// Stamps whole the entities at the start of `wanted`, up to about `budget` bytes but at least one.
// Returns the ranges that they cover.
std::vector<state::SlotRange> ChooseRanges(const state::Store& store, const Visible& visible,
                                           std::span<const state::SlotRange> wanted, size_t budget,
                                           state::ChangeSet& changes);

// ---- Reading, in three steps, of which only the last changes anything.

// A sound FlatBuffer, with its fixed fields read.
struct Frame {
  Body body;
  FrameKind kind = FrameKind::kDelta;
  uint64_t base = 0;
  state::Head head;
  bool of_view = false;
  state::Bytes groups;
  size_t stated_work = 0;      // CheckFrame refuses groups that exceed it.
  state::Freshness freshness;  // From the envelope that brought it.
  size_t work = 0;             // From WorkOf, in a broker.
  uint8_t trailing_from = 0;   // The first tier that it leaves as it is, or 0 for none.
};

absl::StatusOr<Frame> OpenFrame(Body body);

// About how long a frame takes to apply or to make, with 1 for a small change of one entity.
inline size_t WorkOf(const Frame& frame) {
  return frame.stated_work + frame.body.size() / kBytesPerWork;
}
// The further work of unloading the cells that the frame takes out of the store's view.
size_t WorkOfViewChange(const Frame& frame, const state::Store& store);
// The work of a pass over a whole store, such as rehashing, encoding or freeing it.
inline size_t WorkOf(const state::Store& store) {
  return store.entities() + store.MemoryBytes() / kBytesPerWork;
}

// What a frame names, checked against a store's types. It points into the frame.
struct Contents {
  struct Values {
    bool packed = false;
    BitReader blocks;
    state::Bytes columns;
    size_t variable_bytes = 0;         // Those of `columns` that hold no fixed field.
    std::optional<size_t> first_cell;  // Of a Whole group, in `cells`. Nothing if all are 0.
  };
  // Where a group has low bits, its generations and bounds are known only after ApplyFrame.
  state::ChangeSet changes;
  std::vector<Values> values;  // One for each group.
  std::vector<Cell> cells;
  uint64_t published = 0;  // As in the frame's head.
  std::vector<state::SlotRange> ranges;
  std::optional<std::span<const Cell>> view;
  std::span<const Cell> entered;
  std::span<const uint8_t> tiers;  // One for each cell of `view`, or none.
  uint8_t tier_count = 0;
  std::vector<std::vector<uint8_t>> expanded;  // The values of compressed groups.
  Limit passed = Limit::kBytes;                // If CheckFrame said ResourceExhausted.
  std::vector<uint8_t*> rows;                  // ApplyFrame reuses this.
};

// Checks a frame against a store, and fills in `contents`. ResourceExhausted if it passes a limit.
absl::Status CheckFrame(const Frame& frame, const state::Store& store, Contents& contents,
                        const ReceiverLimits& limits = {});

struct ApplyOptions {
  // The store may lack changes from before the frame's base, so low bits are skipped.
  bool past_gap = false;
  // The stamps may be sorted into cells' sections, which a block's shared bounds would widen.
  bool sections = true;
};

// Applies a checked frame, but not its head. Returns the number of stale references.
uint64_t ApplyFrame(Contents& contents, state::Store& store, ApplyOptions options = {});

// For the first frame of a baseline: an empty store of its types, and the slots to fill.
struct BaselineStart {
  std::unique_ptr<state::Store> store;
  std::vector<state::SlotRange> slots;
};
absl::StatusOr<BaselineStart> ReadOrigin(const Frame& frame, const ReceiverLimits& limits = {});

// The ranges in which a checked frame's range digests differ from the store's.
std::vector<state::SlotRange> DifferingRanges(const Frame& frame, const state::Store& store);

}  // namespace mirrorbus::wire
