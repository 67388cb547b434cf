#include "lib/sync/snapshot.h"

#include "absl/strings/str_cat.h"
#include "lib/sync/request.h"
#include "schemas/status_macros.h"

namespace mirrorbus::sync {
namespace {

constexpr size_t kSnapshotFrameBytes = size_t{1} << 20;

}  // namespace

absl::StatusOr<std::vector<wire::Body>> Snapshot(const state::Store& store) {
  std::vector<wire::Body> frames;
  std::vector<state::SlotRange> wanted = wire::AllSlots(store);
  do {
    state::ChangeSet changes;
    const std::vector<state::SlotRange> covered =
        wire::ChooseRanges(store, {}, wanted, kSnapshotFrameBytes, changes);
    std::optional<wire::Body> frame = wire::EncodeFrame(
        store, {.kind = frames.empty() ? wire::FrameKind::kBaseline : wire::FrameKind::kRanges,
                .changes = &changes,
                .ranges = covered});
    if (!frame) return absl::ResourceExhaustedError("an entity is too large for a frame");
    frames.push_back(*std::move(frame));
    RemoveRanges(wanted, covered);
  } while (!wanted.empty());
  return frames;
}

absl::StatusOr<wire::Frame> Replay(wire::Body body, state::Store& store, wire::Contents& contents) {
  MB_ASSIGN_OR_RETURN(wire::Frame frame, wire::OpenFrame(std::move(body)));
  if (frame.of_view || frame.head.epoch != store.head.epoch || frame.base > store.head.commit ||
      frame.head.commit < store.head.commit) {
    return absl::DataLossError(absl::StrCat("no frame follows commit ", store.head.commit));
  }
  MB_RETURN_IF_ERROR(wire::CheckFrame(frame, store, contents));
  wire::ApplyFrame(contents, store);
  store.head = frame.head;
  return frame;
}

absl::StatusOr<LoadedSnapshot> ReadSnapshot(std::span<const wire::Body> frames) {
  if (frames.empty()) return absl::DataLossError("it has no frames");
  MB_ASSIGN_OR_RETURN(const wire::Frame first, wire::OpenFrame(frames.front()));
  MB_ASSIGN_OR_RETURN(wire::BaselineStart start, wire::ReadOrigin(first));
  LoadedSnapshot loaded{std::move(start.store)};
  state::Store& store = *loaded.store;
  store.head = first.head;
  wire::Contents contents;
  for (const wire::Body& body : frames) {
    MB_ASSIGN_OR_RETURN(const wire::Frame frame, Replay(body, store, contents));
    (frame.kind == wire::FrameKind::kDelta ? loaded.log_bytes : loaded.snapshot_bytes) +=
        body.size();
  }
  if (store.Digest() != store.head.digest)
    return absl::DataLossError("its entities do not match its digest");
  return loaded;
}

}  // namespace mirrorbus::sync
