#include "brokers/storage/compressed_frame.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "lib/state/ids.h"
#include "lib/wire/groups/compression.h"

namespace mirrorbus::storage {
namespace {

// A compressed frame starts with this, as no FlatBuffer can, and then has the frame's size.
constexpr uint32_t kCompressedMark = UINT32_MAX;
constexpr size_t kCompressedHeadBytes = 2 * sizeof(uint32_t);

}  // namespace

wire::Body CompressFrame(wire::Body frame) {
  if (frame.size() < kLeastCompressedFrameBytes || frame.size() > wire::kMaxExpandedBytes)
    return frame;
  std::optional<std::vector<uint8_t>> bytes = wire::Compress(frame.bytes);
  if (!bytes) return frame;
  bytes->insert(bytes->begin(), kCompressedHeadBytes, 0);
  state::Save(bytes->data(), kCompressedMark);
  state::Save(bytes->data() + sizeof kCompressedMark, static_cast<uint32_t>(frame.size()));
  return wire::Body::Own(*std::move(bytes));
}

absl::StatusOr<wire::Body> ExpandFrame(wire::Body stored) {
  if (stored.size() < kCompressedHeadBytes ||
      state::Load<uint32_t>(stored.bytes.data()) != kCompressedMark) {
    return stored;
  }
  const auto size = state::Load<uint32_t>(stored.bytes.data() + sizeof kCompressedMark);
  if (size <= wire::kMaxExpandedBytes) {
    std::vector<uint8_t> frame(size);
    if (wire::Expand(stored.bytes.subspan(kCompressedHeadBytes), frame))
      return wire::Body::Own(std::move(frame));
  }
  return absl::DataLossError("a compressed frame does not expand");
}

}  // namespace mirrorbus::storage
