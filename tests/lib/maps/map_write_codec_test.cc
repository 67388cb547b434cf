#include "lib/maps/map_write_codec.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "lib/rows/builtin.h"
#include "lib/writes/input_codec.h"
#include "mirrorbus/mutator.h"

namespace mirrorbus::client {
namespace {

struct MapWriteCodecTest : testing::Test {
  std::vector<uint8_t> Encoded(const MapWriteFields& write) {
    const state::Bytes bytes = special.Encode(write).value();
    return {bytes.begin(), bytes.end()};
  }

  MapWriteCodec special;
  InputCodec general{BuiltinType<builtin::MapWrite>()};
  const std::string value = std::string(200, 'v');
  const MapWriteFields full = {"m\037k", codec::BytesOf(value), codec::BytesOf("\003e"), 7, true};
};

TEST_F(MapWriteCodecTest, BothCodecsReadEachChoiceOfFields) {
  for (int fields = 0; fields < 16; ++fields) {
    const MapWriteFields write{.path = full.path,
                               .value = (fields & 1) != 0 ? full.value : state::Bytes(),
                               .expected = (fields & 2) != 0 ? full.expected : state::Bytes(),
                               .cell = (fields & 4) != 0 ? full.cell : std::nullopt,
                               .lazy = (fields & 8) != 0};
    const std::vector<uint8_t> bytes = Encoded(write);
    const detail::RowView decoded = general.Decode(bytes);
    ASSERT_TRUE(decoded.Exists()) << general.fault();
    const builtin::mb::MapWriteView row(decoded);
    EXPECT_EQ(row.has_value(), !write.value.empty());
    EXPECT_EQ(row.has_expected(), !write.expected.empty());
    MapWriteFields read;
    ASSERT_TRUE(special.Decode(bytes, read));
    for (const MapWriteFields& got :
         {read,
          {row.path(), row.value().bytes(), row.expected().bytes(), row.cell(), row.lazy()}}) {
      EXPECT_EQ(got.path, write.path);
      EXPECT_EQ(codec::TextOf(got.value), codec::TextOf(write.value));
      EXPECT_EQ(codec::TextOf(got.expected), codec::TextOf(write.expected));
      EXPECT_EQ(got.cell, write.cell);
      EXPECT_EQ(got.lazy, write.lazy);
    }
  }
}

TEST_F(MapWriteCodecTest, ReadsDamagedBytesOnlyIfTheyAreAnotherWrite) {
  const std::vector<uint8_t> whole = Encoded(full);
  size_t refused = 0;
  for (size_t place = 0; place < whole.size(); ++place) {
    std::vector<uint8_t> changed = whole;
    changed[place] ^= 1;
    for (const auto& bytes : {changed, std::vector(whole.begin(), whole.begin() + place)}) {
      if (MapWriteFields read; special.Decode(bytes, read)) {
        EXPECT_EQ(Encoded(read), bytes) << place;
      } else {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, whole.size());
}

TEST_F(MapWriteCodecTest, RefusesAWriteOverTheLimit) {
  const std::vector<uint8_t> large(kMaxMutationBytes);
  EXPECT_TRUE(absl::IsOutOfRange(special.Encode({.path = "m\037k", .value = large}).status()));
}

}  // namespace
}  // namespace mirrorbus::client
