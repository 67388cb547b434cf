// A table that holds a view: its contents, its memory, and the cost of changing the view.
#include <gtest/gtest.h>

#include <random>

#include "lib/state/table.h"
#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

using state::CellSet;
using state::kPublicCells;
using state::SlotOf;
using state::Table;

constexpr uint32_t kWorldCells = 500;

// Each entity has a value that is too long for its row.
void LoadUnit(Table& table, state::Id id, Cell cell) {
  uint8_t* row = nullptr;
  table.Create({&id, 1}, {&cell, 1}, &row);
  table.WriteFirst(row, kName, BytesOf(std::to_string(id.slot)));
  table.WriteFirst(row, kNote, BytesOf(std::string(id.generation % 32, 'a' + id.slot % 26)));
  table.Index(row);
  table.Rehash(row);
}

// Brings a view of a world in which consecutive slots are in different cells.
void See(Table& table, const CellSet& view, const CellSet& entered, uint32_t slots = 50'000) {
  table.SetView({view, entered});
  for (uint32_t slot = 0; entered == CellSet{kPublicCells} && slot < slots; ++slot)
    LoadUnit(table, {slot, 20}, slot % kWorldCells);
  for (const Cell cell : entered) {
    for (Cell slot = cell; slot < slots; slot += kWorldCells)
      LoadUnit(table, {static_cast<uint32_t>(slot), 20}, cell);
  }
  table.ClearJournal();
}

size_t FreshBytes(const CellSet& view, uint32_t slots = 50'000) {
  state::Store store(UnitOrigin());
  See(store.table(0), view, view, slots);
  return store.MemoryBytes();
}

// The journal, as the slot and the generations before and after.
std::vector<std::array<uint32_t, 3>> JournalOf(const Table& table) {
  std::vector<std::array<uint32_t, 3>> entries;
  table.ForEachTouched([&](const uint8_t* before, const uint8_t* row) {
    entries.push_back({SlotOf(row), state::GenerationOf(before), state::GenerationOf(row)});
  });
  return entries;
}

std::vector<uint32_t> SlotsOf(const Table& table) {
  std::vector<uint32_t> slots;
  for (const uint8_t* row = table.From(0); row != nullptr; row = table.From(SlotOf(row) + 1))
    slots.push_back(SlotOf(row));
  return slots;
}

TEST(TableView, BehavesAsATableWithNoViewThatIsScanned) {
  const CellSet all_cells = {0, 1, 2, 3, 4, kPublicCells, PrivateCell(1), PrivateCell(2)};
  int repacks = 0;
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const uint32_t slots = seed % 2 == 0 ? 128 : 3000;
    state::Store viewing(UnitOrigin());
    state::Store plain(UnitOrigin());
    Table& table = viewing.table(0);
    Table& model = plain.table(0);
    const auto drop = [](Table& from, uint8_t* row) {
      from.Erase(row);
      from.Rehash(row);
    };
    const auto some_cells = [&](uint32_t percent) {
      CellSet cells;
      std::ranges::copy_if(all_cells, std::back_inserter(cells),
                           [&](Cell) { return random() % 100 < percent; });
      return cells;
    };
    for (int frame = 0; frame < 30; ++frame) {
      const bool journaling = random() % 2 == 0;
      table.set_journaling(journaling);
      model.set_journaling(journaling);
      for (uint32_t count = random() % 100; count > 0; --count) {
        const uint32_t slot = random() % slots;
        if (model.Row(slot) == nullptr) continue;
        for (Table* each : {&table, &model}) drop(*each, each->Row(slot));
      }
      if (random() % 2 == 0) {
        const CellSet view = some_cells(60);
        const CellSet entered = some_cells(10);
        const state::ViewChange change{view, entered};
        table.SetView(change);
        for (const uint32_t slot : SlotsOf(model)) {
          if (change.Unloads(state::CellOf(model.Row(slot)))) drop(model, model.Row(slot));
        }
      }
      for (uint32_t count = random() % 400; count > 0; --count) {
        const state::Id id{static_cast<uint32_t>(random() % slots),
                           static_cast<uint32_t>(1 + random() % 32)};
        const Cell cell = all_cells[random() % all_cells.size()];
        for (Table* each : {&table, &model}) LoadUnit(*each, id, cell == kPublicCells ? 0 : cell);
      }
      ASSERT_EQ(JournalOf(table), JournalOf(model));
      ASSERT_EQ(SlotsOf(table), SlotsOf(model));
      viewing.ClearJournals();
      plain.ClearJournals();
      repacks += table.NeedsRepack() ? 1 : 0;
      table.Repack();
      ASSERT_FALSE(table.NeedsRepack());

      ASSERT_EQ(Dump(viewing), Dump(plain));
      ASSERT_EQ(table.size(), model.size());
      ASSERT_EQ(table.digest(), model.digest());
      for (uint32_t first = 0; first < slots; first += 256)
        ASSERT_EQ(table.RangeDigest(first, 256), model.RangeDigest(first, 256));
      for (const uint32_t slot : SlotsOf(model))
        ASSERT_EQ(table.FindKey(BytesOf(std::to_string(slot))), table.Row(slot));
    }
  }
  EXPECT_GT(repacks, 12);
}

TEST(TableView, AFreshViewTakesMemoryForItsEntitiesAndNotForTheirPages) {
  state::Store store(UnitOrigin());
  See(store.table(0), {kPublicCells}, {kPublicCells}, 1000);
  EXPECT_LT(FreshBytes({10, 60, 110, 160, 210, 260, 310, 360, 410, 460}),
            store.MemoryBytes() * 3 / 2);
}

TEST(TableView, RoamingReusesRowsWithoutARepack) {
  for (const bool journaling : {false, true}) {
    state::Store store(UnitOrigin());
    store.SetJournaling(journaling);
    CellSet view = {0, 1, 2, 3};
    See(store.table(0), view, view);
    while (view.back() < 200) {
      for (Cell& cell : view) ++cell;
      See(store.table(0), view, {view.back()});
      ASSERT_FALSE(store.table(0).NeedsRepack());
    }
    EXPECT_EQ(store.entities(), 400U);
    EXPECT_LT(store.MemoryBytes(), FreshBytes(view) * 3 / 2);
  }
}

TEST(TableView, ARepackFollowsAViewFromEverythingToOneCellAndBack) {
  constexpr uint32_t kSlots = 10'000;
  state::Store store(UnitOrigin());
  Table& table = store.table(0);
  See(table, {kPublicCells}, {kPublicCells}, kSlots);
  EXPECT_EQ(table.locator().sparse, nullptr);
  EXPECT_FALSE(table.NeedsRepack());

  See(table, {7}, {}, kSlots);
  table.Repack();
  EXPECT_EQ(table.size(), kSlots / kWorldCells);
  EXPECT_LT(table.MemoryBytes(), FreshBytes({7}, kSlots) * 3 / 2);

  See(table, {kPublicCells}, {kPublicCells}, kSlots);
  table.Repack();
  EXPECT_EQ(table.size(), kSlots);
  EXPECT_EQ(table.locator().sparse, nullptr);
}

TEST(TableView, AChangeOfViewLooksOnlyAtTheCellsAndWhatLeaves) {
  state::Store store(UnitOrigin());
  Table& table = store.table(0);
  See(table, {1, 2, 3, 4}, {1, 2, 3, 4});
  EXPECT_EQ(table.CountUnloaded({CellSet{1, 2, 3, 4, 5}, CellSet{5}}), 4U);
  EXPECT_EQ(table.CountUnloaded({CellSet{2, 3, 4}, {}}), 4U + 100);

  // As when a mirror of everything loads a lazy value.
  See(table, {kPublicCells}, {kPublicCells}, 1000);
  const CellSet with_private = {kPublicCells, PrivateCell(1)};
  EXPECT_EQ(table.CountUnloaded({with_private, CellSet{PrivateCell(1)}}), 0U);
}

TEST(TableView, EntitiesThatPassThroughACellLeaveNothingBehind) {
  state::Store store(UnitOrigin());
  Table& table = store.table(0);
  See(table, {1}, {1});
  const size_t bytes = table.MemoryBytes();
  for (uint32_t slot = 2; slot < 50'000; slot += 10) {
    LoadUnit(table, {slot, 20}, 1);
    table.Erase(table.Row(slot));
  }
  EXPECT_LT(table.MemoryBytes(), bytes * 3 / 2);
  EXPECT_LE(table.CountUnloaded({}), 2 * table.size() + 2);
}

}  // namespace
}  // namespace mirrorbus::test
