#include "lib/wire/columns.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace mirrorbus::wire {
namespace {

TEST(Varint, HoldsEachLengthOfNumberAndIsRefusedIfCutShort) {
  for (int bits = 0; bits < 64; ++bits) {
    for (const uint64_t value : {uint64_t{1} << bits, UINT64_MAX >> bits}) {
      std::array<uint8_t, kMaxVarint64Bytes> buffer;
      const Bytes bytes(buffer.data(), PutVarint(buffer.data(), value));
      Cursor wide(bytes);
      EXPECT_EQ(wide.Varint64(), value);
      EXPECT_TRUE(wide.ok() && wide.done());
      Cursor narrow(bytes);
      EXPECT_EQ(narrow.Varint(), value <= UINT32_MAX ? value : 0);
      EXPECT_EQ(narrow.ok(), value <= UINT32_MAX);
      Cursor cut(bytes.first(bytes.size() - 1));
      EXPECT_EQ(cut.Varint64(), 0U);
      EXPECT_FALSE(cut.ok());
    }
  }
}

TEST(Varint, IsRefusedIfItIsLongerOrLargerThanItsType) {
  const auto accepts = [](auto read, size_t leading_bytes, uint8_t last) {
    std::vector<uint8_t> bytes(leading_bytes, 0x80);
    bytes.push_back(last);
    Cursor cursor(bytes);
    (cursor.*read)();
    return cursor.ok();
  };
  EXPECT_TRUE(accepts(&Cursor::Varint, 4, 0));
  EXPECT_FALSE(accepts(&Cursor::Varint, 5, 0));
  EXPECT_FALSE(accepts(&Cursor::Varint, 4, 16));
  EXPECT_TRUE(accepts(&Cursor::Varint64, 9, 0));
  EXPECT_FALSE(accepts(&Cursor::Varint64, 10, 0));
  EXPECT_FALSE(accepts(&Cursor::Varint64, 9, 2));
}

}  // namespace
}  // namespace mirrorbus::wire
