// Frames cut into pieces and put together again.
#include "lib/sync/receive/frame_assembler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace mirrorbus::test {
namespace {

wire::Body NoiseFrame(uint32_t seed) {
  std::vector<uint8_t> bytes(1000);
  std::generate(bytes.begin(), bytes.end(), std::minstd_rand(seed));
  return wire::Body::Own(std::move(bytes));
}

std::vector<sync::Piece> PiecesOf(const wire::Body& frame, size_t bytes_each, uint32_t from = 0) {
  std::vector<sync::Piece> pieces;
  for (sync::FrameCutter cutter({.offset = from, .bytes = frame}); !cutter.done();)
    pieces.push_back(cutter.Next(bytes_each));
  return pieces;
}

TEST(FrameAssembler, TakesPiecesInAnyOrder) {
  for (uint32_t seed = 1; seed <= 50; ++seed) {
    const wire::Body frame = NoiseFrame(seed);
    std::vector<sync::Piece> pieces = PiecesOf(frame, 7 * seed);
    std::shuffle(pieces.begin(), pieces.end(), std::minstd_rand(seed));
    sync::FrameAssembler assembler;
    for (size_t i = 0; i + 1 < pieces.size(); ++i) ASSERT_FALSE(assembler.Add(pieces[i], {}));
    EXPECT_TRUE(
        std::ranges::equal(assembler.Add(pieces.back(), {}).value().bytes.bytes, frame.bytes));
    EXPECT_TRUE(assembler.held().empty());
  }
}

TEST(FrameAssembler, GoesOnFromWhatItHoldsWithPiecesOfAnotherSize) {
  const wire::Body frame = NoiseFrame(1);
  sync::FrameAssembler assembler;
  ASSERT_FALSE(assembler.Add(PiecesOf(frame, 300)[0], {}));
  ASSERT_EQ(assembler.held().at(0).bytes, 300U);
  const std::vector<sync::Piece> rest = PiecesOf(frame, 800, /*from=*/300);
  ASSERT_EQ(rest.size(), 1U);
  EXPECT_TRUE(std::ranges::equal(assembler.Add(rest[0], {}).value().bytes.bytes, frame.bytes));
}

TEST(FrameAssembler, GivesUpTheOldestFramesAtItsLimitsAndCountsThem) {
  sync::FrameAssembler assembler;
  for (uint32_t seed = 1; seed <= sync::kMaxHeld + 2; ++seed)
    assembler.Add(PiecesOf(NoiseFrame(seed), 600)[0], {});
  EXPECT_EQ(assembler.held().size(), sync::kMaxHeld);
  EXPECT_EQ(assembler.abandoned(), 2U);
  assembler.Add(PiecesOf(NoiseFrame(9), 600)[0], wire::Time() + 2 * sync::kTransferLife);
  EXPECT_EQ(assembler.held().size(), 1U);
  EXPECT_EQ(assembler.abandoned(), sync::kMaxHeld + 2);
}

TEST(FrameAssembler, IgnoresAPieceThatEndsBeyondItsFrame) {
  sync::Piece piece = PiecesOf(NoiseFrame(1), 600)[0];
  piece.total = 500;
  EXPECT_FALSE(sync::FrameAssembler().Add(piece, {}));
}

}  // namespace
}  // namespace mirrorbus::test
