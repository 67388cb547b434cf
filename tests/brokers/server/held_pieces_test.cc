#include "brokers/server/held_pieces.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

class HeldPiecesTest : public testing::Test, public wire::MessageSink {
 protected:
  using Lines = std::vector<std::string>;

  HeldPiecesTest() {
    for (size_t i = 0; i < HeldPieces::kSentAtOnce; ++i) Post("early", "e", "p");
    EXPECT_EQ(std::exchange(sent_, {}).size(), HeldPieces::kSentAtOnce);
  }

  bool Send(const wire::Message& message) override {
    std::string& line = sent_.emplace_back(message.route);
    line.append(" ").append(message.envelope.begin(), message.envelope.end());
    line.append(message.piece.bytes.begin(), message.piece.bytes.end());
    return message.route != "gone";
  }
  bool Post(std::string_view route, std::string_view envelope, std::string_view piece = "") {
    const std::vector<uint8_t> bytes(envelope.begin(), envelope.end());
    return held_.Send(
        {route, bytes,
         piece.empty() ? wire::Body() : wire::Body::Own({piece.begin(), piece.end()})});
  }

  Lines sent_;
  HeldPieces held_{*this};
};

TEST_F(HeldPiecesTest, LaterPiecesWaitForTheEndOfTheirTurn) {
  Post("a", "1", "x");
  Post("b", "22", "y");
  EXPECT_EQ(sent_, Lines());
  held_.EndTurn();
  Post("c", "3", "z");
  EXPECT_EQ(sent_, Lines({"a 1x", "b 22y", "c 3z"}));
}

TEST_F(HeldPiecesTest, OtherMessagesOvertakeOnlyOtherPeersPieces) {
  Post("a", "1", "x");
  EXPECT_FALSE(Post("gone", "2"));
  EXPECT_TRUE(Post("a", "3"));
  EXPECT_EQ(sent_, Lines({"gone 2", "a 1x", "a 3"}));
}

TEST_F(HeldPiecesTest, AFullQueueGoesAtOnce) {
  for (size_t i = 0; i <= HeldPieces::kMostHeld; ++i) Post("a", "1", "x");
  EXPECT_EQ(sent_.size(), HeldPieces::kMostHeld);
}

}  // namespace
}  // namespace mirrorbus::broker
