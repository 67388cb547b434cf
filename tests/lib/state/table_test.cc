// A table's memory.
#include "lib/state/table.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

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

TEST(Table, ListsTouchedAndRemovedRowsInOrderOfSlot) {
  constexpr uint32_t kSlots = 5000;
  std::mt19937 random(1);
  state::Store store(UnitOrigin());
  state::Table& table = store.table(0);
  for (uint32_t slot = 0; slot < kSlots; ++slot) table.Create({slot, 1}, 0);
  store.SetJournaling(true);
  // A few rows, fewer than there are pages, and many in each page.
  for (const int count : {3, 40, 3000}) {
    std::set<uint32_t> touched;
    std::set<uint32_t> removed;
    std::vector<uint32_t> listed;
    const auto list = [&](const uint8_t* before, const uint8_t* row) {
      EXPECT_EQ(state::SlotOf(before), state::SlotOf(row));
      listed.push_back(state::SlotOf(row));
    };
    for (int i = 0; i < count; ++i) {
      const uint32_t slot = *touched.insert(random() % kSlots).first;
      const uint32_t generation = state::GenerationOf(table.Row(slot));
      if (i % 3 == 0) table.Touch(table.Row(slot));
      if (i % 3 == 1) table.Create({slot, generation}, 1);  // The same entity, in another cell.
      if (i % 3 == 2) table.Create({*removed.insert(slot).first, generation + 1}, 0);
      if (i == count / 2) table.ForEachTouched(list);
    }
    listed.clear();
    table.ForEachTouched(list);
    EXPECT_EQ(std::exchange(listed, {}), std::vector(touched.begin(), touched.end()));
    table.ForEachRemoved(list);
    EXPECT_EQ(listed, std::vector(removed.begin(), removed.end()));
    table.ClearJournal();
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
