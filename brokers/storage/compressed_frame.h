// A large frame is stored compressed if that halves it. The results of clients' writes are the main
// case: frames carry them plain, and each byte that is stored reaches the disk about four times.
#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "lib/wire/body.h"

namespace mirrorbus::storage {

// Compressing a smaller frame would save less time than it takes.
inline constexpr size_t kLeastCompressedFrameBytes = size_t{16} << 10;

// The frame as it is to be stored, which may be the frame itself.
wire::Body CompressFrame(wire::Body frame);
// The reverse. DataLoss if the frame is compressed and damaged.
absl::StatusOr<wire::Body> ExpandFrame(wire::Body stored);

}  // namespace mirrorbus::storage
