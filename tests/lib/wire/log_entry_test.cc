// Packing and reading the entries of an Inputs note.
#include "lib/wire/log_entry.h"

#include <gtest/gtest.h>

namespace mirrorbus::test {
namespace {

TEST(Entries, ReadBackAsPackedAndEndAtTheLastWholeOne) {
  const std::vector<uint8_t> fields(200, 7);
  std::vector<uint8_t> packed;
  wire::LogEntry{.name = "game.Move"}.AppendTo(packed);
  const size_t first_end = packed.size();
  wire::LogEntry{.mutation = true, .name = "add", .fields = fields}.AppendTo(packed);
  EXPECT_EQ(std::string(packed.begin(), packed.begin() + first_end + 6),
            std::string("\x12game.Move\0\x07"
                        "add\xC8\x01",
                        17));
  for (size_t size = first_end; size <= packed.size(); ++size) {
    wire::Bytes rest = wire::Bytes(packed).first(size);
    wire::LogEntry entry;
    ASSERT_TRUE(entry.Read(rest));
    EXPECT_TRUE(!entry.mutation && entry.name == "game.Move" && entry.fields.empty());
    ASSERT_EQ(entry.Read(rest), size == packed.size());
    if (size != packed.size()) continue;
    EXPECT_TRUE(entry.mutation && entry.name == "add" && std::ranges::equal(entry.fields, fields));
    EXPECT_TRUE(rest.empty());
  }
}

}  // namespace
}  // namespace mirrorbus::test
