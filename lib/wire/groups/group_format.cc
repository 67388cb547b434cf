#include "lib/wire/groups/group_format.h"

#include <algorithm>

#include "schemas/descriptor/numbers.h"

namespace mirrorbus::wire {
namespace {

using state::Id;

constexpr uint32_t kOrderBits = 5;
constexpr uint32_t kCellModeBits = 2;
enum CellMode : uint8_t { kAllInCellZero, kAllInOneCell, kEachInItsCell };

// Only departures may repeat a slot.
uint32_t LeastGap(ShapeTag shape) { return IsDeparture(shape.kind) ? 0 : 1; }

// An order near the mean gap's length keeps the zeros of all the codes under two for each entity.
void PutSlots(std::span<const Id> ids, uint32_t least_gap, BitWriter& out) {
  BitWriter bits = out;
  const uint32_t gaps = ids.size() - 1;
  uint32_t slot = ids.front().slot;
  const uint32_t mean = gaps == 0 ? slot : (ids.back().slot - slot) / gaps - least_gap;
  const uint32_t order = std::bit_width(mean / 2);
  bits.Put(order, kOrderBits);
  bits.PutGolomb(slot, order);
  for (const Id id : ids.subspan(1)) {
    bits.PutRice(id.slot - slot - least_gap, order);
    slot = id.slot;
  }
  out = bits;
}

bool TakeSlots(BitReader& in, uint32_t least_gap, std::span<Id> ids) {
  BitReader bits = in;
  const uint32_t order = bits.Take(kOrderBits);
  const uint64_t low_mask = LowBits(UINT64_MAX, order);
  uint64_t slot = bits.TakeGolomb(order);
  ids.front().slot = slot;
  for (auto id = ids.begin() + 1; id != ids.end() && slot < state::kMaxSlots;) {
    // One load serves all the codes that lie within it.
    uint64_t word = bits.Peek();
    uint32_t used = 0;
    for (; id != ids.end(); ++id) {
      const uint32_t zeros = std::countr_zero(word | uint64_t{1} << kWordBits);
      const uint32_t length = zeros + 1 + order;
      if (used + length > kWordBits) break;
      slot += (uint64_t{zeros} << order | (word >> (zeros + 1) & low_mask)) + least_gap;
      id->slot = slot;
      word >>= length;
      used += length;
    }
    bits.Skip(used);
    if (used != 0) continue;
    slot += std::min<uint64_t>(bits.TakeRice(order), state::kMaxSlots) + least_gap;
    id++->slot = slot;
  }
  in = bits;
  return slot < state::kMaxSlots;
}

void PutGenerations(std::span<const Id> ids, BitWriter& bits) {
  uint32_t least = UINT32_MAX;
  uint32_t most = 0;
  for (const Id id : ids) {
    least = std::min(least, id.generation);
    most = std::max(most, id.generation);
  }
  const uint32_t width = std::bit_width(most - least);
  bits.PutGolomb(least - 1, 0);
  bits.PutGolomb(width, 0);
  for (const Id id : width != 0 ? ids : ids.first(0)) bits.Put(id.generation - least, width);
}

bool TakeGenerations(BitReader& bits, std::span<Id> ids) {
  const uint64_t below_least = bits.TakeGolomb(0);
  const uint64_t width = bits.TakeGolomb(0);
  if (below_least >= UINT32_MAX || width > 32) return false;
  uint64_t all = 0;
  for (Id& id : ids) {
    const uint64_t generation = below_least + 1 + (width != 0 ? bits.Take(width) : 0);
    all |= generation;
    id.generation = generation;
  }
  return all <= UINT32_MAX;
}

void PutCells(std::span<const Cell> cells, BitWriter& bits) {
  const bool shared = std::ranges::all_of(cells, [&](Cell cell) { return cell == cells.front(); });
  if (shared && (cells.empty() || cells.front() == 0))
    return bits.Put(kAllInCellZero, kCellModeBits);
  bits.Put(shared ? kAllInOneCell : kEachInItsCell, kCellModeBits);
  for (const Cell cell : shared ? cells.first(1) : cells) bits.PutWide(cell, 64);
}

bool TakeCells(BitReader& bits, size_t count, std::vector<Cell>& cells) {
  const uint64_t mode = bits.Take(kCellModeBits);
  if (mode == kAllInOneCell) cells.insert(cells.end(), count, bits.TakeWide(64));
  for (size_t i = 0; mode == kEachInItsCell && i < count; ++i) cells.push_back(bits.TakeWide(64));
  return mode <= kEachInItsCell;
}

}  // namespace

state::NumberList CodesOf(const state::Table& table) {
  state::NumberList codes;
  const std::vector<schema::Field>& columns = table.type()->columns;
  for (uint32_t column = 0; column < columns.size(); ++column) {
    if (HasCodes(columns[column])) AppendNumbers(table, column, codes);
  }
  return codes;
}

void PutEntityList(ShapeTag shape, std::span<const Id> ids, std::span<const Cell> cells,
                   BitWriter& bits) {
  bits.Put(0, 1);
  bits.PutGolomb(ids.size() - 1, 0);
  PutSlots(ids, LeastGap(shape), bits);
  if (!shape.has_low_bits()) PutGenerations(ids, bits);
  if (shape.kind != state::GroupKind::kFields) PutCells(cells, bits);
}

size_t TakeEntityCount(BitReader& bits) {
  const bool is_body = bits.Take(1) == 0;
  const uint64_t others = bits.TakeGolomb(0);
  // Each slot takes a bit at least.
  return is_body && others < bits.bits_left() ? others + 1 : 0;
}

bool TakeEntityList(ShapeTag shape, BitReader& bits, std::span<Id> ids, std::vector<Cell>& cells) {
  return TakeSlots(bits, LeastGap(shape), ids) &&
         (shape.has_low_bits() || TakeGenerations(bits, ids)) &&
         (shape.kind == state::GroupKind::kFields || TakeCells(bits, ids.size(), cells)) &&
         bits.ok();
}

}  // namespace mirrorbus::wire
