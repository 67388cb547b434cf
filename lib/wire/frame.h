// Frames, as the rest of the library sees them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/state/change_set.h"
#include "lib/state/store.h"
#include "lib/wire/body.h"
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
  std::span<const Cell> entered;
  state::Bytes sections;
  Visible visible;
};

// Nothing if the values would exceed spec.max_bytes.
std::optional<Body> EncodeFrame(const state::Store& store, const FrameSpec& spec);

// Groups as a frame's `sections` hold them.
struct Section {
  std::vector<uint8_t> bytes;
  size_t value_bytes = 0;  // Before compression. If over kMaxExpandedBytes, there are no bytes.
};
void EncodeSection(const state::Store& store, const state::ChangeSet& changes, Section& section);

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
  state::Freshness freshness;  // From the envelope that brought it.
  size_t work = 0;             // From WorkOf, in a broker.
};

absl::StatusOr<Frame> OpenFrame(Body body);
// Whether the frame lists a view's cells. Applying such a frame looks at every entity, to unload
// the cells that have left the view.
bool SetsView(const Frame& frame);

// About how long a frame takes to apply or to make, with 1 for a small change of one entity.
size_t WorkOf(const Frame& frame);
// The work of a pass over a whole store, such as rehashing, encoding or freeing it.
size_t WorkOf(const state::Store& store);
inline constexpr size_t kBytesPerWork = 64;
inline constexpr size_t kWorkPerWholeEntity = 4;  // For one that comes or goes.

// What a frame names, checked against a store's types. It points into the frame.
struct Contents {
  struct Values {
    state::Bytes columns;
    std::span<const Cell> cells;  // Empty if all are 0.
  };
  state::ChangeSet changes;
  std::vector<Values> values;  // One for each group.
  std::vector<state::SlotRange> ranges;
  std::optional<std::span<const Cell>> view;
  std::span<const Cell> entered;
  std::vector<std::vector<uint8_t>> expanded;  // The values of compressed groups.
  Limit passed = Limit::kBytes;                // If CheckFrame said ResourceExhausted.
  mutable std::vector<uint8_t*> rows;          // ApplyFrame reuses this.
};

// Checks a frame against a store, and fills in `contents`. ResourceExhausted if it passes a limit.
absl::Status CheckFrame(const Frame& frame, const state::Store& store, Contents& contents,
                        const ReceiverLimits& limits = {});

// Applies a checked frame, but not its head. Returns the number of stale references.
uint64_t ApplyFrame(const Contents& contents, state::Store& store);

// For the first frame of a baseline: an empty store of its types, and the slots to fill.
struct BaselineStart {
  std::unique_ptr<state::Store> store;
  std::vector<state::SlotRange> slots;
};
absl::StatusOr<BaselineStart> ReadOrigin(const Frame& frame, const ReceiverLimits& limits = {});

// The ranges in which a checked frame's range digests differ from the store's.
std::vector<state::SlotRange> DifferingRanges(const Frame& frame, const state::Store& store);

}  // namespace mirrorbus::wire
