#include "lib/wire/groups/compression.h"

#include <zstd.h>

#include <memory>

namespace mirrorbus::wire {
namespace {

constexpr int kLevel = 1;
constexpr size_t kSampleSlices = 16;
constexpr size_t kSliceBytes = 256;

std::optional<std::vector<uint8_t>> Halve(std::span<const uint8_t> bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  std::vector<uint8_t> out(bytes.size() / 2);
  const size_t size =
      ZSTD_compressCCtx(context.get(), out.data(), out.size(), bytes.data(), bytes.size(), kLevel);
  if (ZSTD_isError(size) != 0) return std::nullopt;
  out.resize(size);
  return out;
}

}  // namespace

std::optional<std::vector<uint8_t>> Compress(std::span<const uint8_t> bytes) {
  if (bytes.size() > 4 * kSampleSlices * kSliceBytes) {
    std::vector<uint8_t> sample;
    for (size_t slice = 0; slice < kSampleSlices; ++slice) {
      const auto part = bytes.subspan(bytes.size() / kSampleSlices * slice, kSliceBytes);
      sample.insert(sample.end(), part.begin(), part.end());
    }
    if (!Halve(sample)) return std::nullopt;
  }
  return Halve(bytes);
}

bool Expand(std::span<const uint8_t> compressed, std::span<uint8_t> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  return ZSTD_decompressDCtx(context.get(), out.data(), out.size(), compressed.data(),
                             compressed.size()) == out.size();
}

}  // namespace mirrorbus::wire
