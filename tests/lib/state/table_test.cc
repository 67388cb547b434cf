// A table's memory.
#include "lib/state/table.h"

#include <gtest/gtest.h>

#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

TEST(Table, FreesLongValuesOfARowThatOnlyAnEditorJournalled) {
  state::Store store(UnitOrigin());
  state::Table& table = store.table(0);
  size_t bytes = 0;
  for (int round = 0; round < 3; ++round) {
    uint8_t* row = table.Create({0, 1}, 0);
    table.Write(row, kNote, BytesOf(std::string(100, 'n')));
    table.Resize(row, kVoxels, 1000);
    table.AddToJournal(row);
    state::Save(row + detail::kRowWritten, detail::WrittenBit(kHp));
    if (round == 1) table.WriteRange(row, kVoxels, 0, BytesOf("edit"));
    table.Erase(row);
    table.ClearJournal();
    if (round == 0) bytes = table.MemoryBytes();
    EXPECT_EQ(table.MemoryBytes(), bytes);
  }
}

TEST(Table, ReadsAnyPartOfAnOldValue) {
  state::Store store(UnitOrigin());
  state::Table& table = store.table(0);
  std::string old;
  for (int i = 0; old.size() < 1000; ++i) old += std::to_string(i);
  old.resize(1000);
  uint8_t* row = table.Create({0, 1}, 0);
  table.Write(row, kVoxels, BytesOf(old));
  store.SetJournaling(true);
  table.WriteRange(row, kVoxels, 250, BytesOf("across two blocks"));
  table.Resize(row, kVoxels, 900);
  for (size_t offset = 0; offset <= 1100; offset += 50) {
    for (const size_t size : {size_t{0}, size_t{7}, size_t{300}, SIZE_MAX}) {
      const std::vector<uint8_t> part = table.ReadPart(table.Before(row), kVoxels, offset, size);
      EXPECT_EQ(std::string(part.begin(), part.end()),
                old.substr(std::min(offset, old.size()), size));
    }
  }
  EXPECT_FALSE(table.SameValue(table.Before(row), row, kVoxels));
  EXPECT_TRUE(table.SameValue(table.Before(row), row, kNote));
}

}  // namespace
}  // namespace mirrorbus::test
