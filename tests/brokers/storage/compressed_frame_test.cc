#include "brokers/storage/compressed_frame.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace mirrorbus::storage {
namespace {

wire::Body RandomFrame(size_t size, uint32_t alphabet) {
  std::mt19937 random(1);
  std::vector<uint8_t> bytes(size);
  for (uint8_t& byte : bytes) byte = random() % alphabet;
  return wire::Body::Own(std::move(bytes));
}

TEST(CompressedFrame, ALargeFrameThatHalvesComesBackTheSame) {
  const wire::Body frame = RandomFrame(kLeastCompressedFrameBytes, 2);
  const wire::Body stored = CompressFrame(frame);
  EXPECT_LT(stored.size(), frame.size() / 2);
  const wire::Body expanded = ExpandFrame(stored).value();
  EXPECT_TRUE(std::ranges::equal(expanded.bytes, frame.bytes));
  EXPECT_TRUE(expanded.aligned());
}

TEST(CompressedFrame, OtherFramesAreStoredAsTheyAre) {
  for (const wire::Body& frame : {RandomFrame(kLeastCompressedFrameBytes - 1, 2),
                                  RandomFrame(4 * kLeastCompressedFrameBytes, 256)}) {
    EXPECT_EQ(CompressFrame(frame).bytes.data(), frame.bytes.data());
    EXPECT_EQ(ExpandFrame(frame).value().bytes.data(), frame.bytes.data());
  }
}

TEST(CompressedFrame, AWrongSizeOrAMissingEndIsDamage) {
  const wire::Body stored = CompressFrame(RandomFrame(kLeastCompressedFrameBytes, 2));
  EXPECT_TRUE(absl::IsDataLoss(ExpandFrame(stored.Slice(0, stored.size() - 1)).status()));
  for (const size_t byte_of_size : {4, 7}) {
    std::vector<uint8_t> bytes(stored.bytes.begin(), stored.bytes.end());
    bytes[byte_of_size] ^= 0x80;
    EXPECT_TRUE(absl::IsDataLoss(ExpandFrame(wire::Body::Own(bytes)).status()));
  }
}

}  // namespace
}  // namespace mirrorbus::storage
