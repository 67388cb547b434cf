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

}  // namespace
}  // namespace mirrorbus::test
