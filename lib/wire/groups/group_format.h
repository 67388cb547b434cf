// The parts of a group's encoding that its writer and its reader share.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "lib/state/stamps/change_set.h"
#include "lib/wire/groups/bits.h"

namespace mirrorbus::wire {

// The varint that starts a shape. It is odd, and the first byte of a body is even.
struct ShapeTag {
  state::GroupKind kind = state::GroupKind::kFields;
  bool packed = false;
  uint32_t collection = 0;

  uint32_t Encode() const {
    return 1 | static_cast<uint32_t>(kind) << 1 | (packed ? 8 : 0) | collection << 4;
  }
  static ShapeTag Decode(uint32_t tag) {
    return {static_cast<state::GroupKind>(tag >> 1 & 3), (tag & 8) != 0, tag >> 4};
  }
  // Low bits go only to a receiver that has had every change, and so holds the right entity.
  bool has_low_bits() const { return packed && kind == state::GroupKind::kFields; }
  bool has_columns() const { return !IsDeparture(kind) && !has_low_bits(); }
};

// A set of columns has this many in each byte, and one bit to say that more follow.
inline constexpr uint32_t kColumnsPerByte = 7;
inline constexpr uint8_t kMoreColumns = 0x80;

using state::kBlockEntities;

inline uint32_t WidthCodeBits(state::NumberPlace number) {
  return std::bit_width(uint32_t{number.any_move()});
}
// The low bits that carry a number with this bound on its moves. The bound is also their code.
inline uint32_t LowBitsFor(state::MoveBound bound) { return bound == 0 ? 0 : bound + 1; }

// The quantised numbers, which a packed Whole group sends as bits.
state::NumberList CodesOf(const state::Table& table);

// ---- The start of a body: its entities' slots, generations and cells.

inline size_t MostEntityListBytes(size_t count) { return 48 + 16 * count; }
// `ids` are in order of slot, and not empty. `cells` has one for each, or is empty if all are 0.
void PutEntityList(ShapeTag shape, std::span<const state::Id> ids, std::span<const Cell> cells,
                   BitWriter& bits);

// Reading takes two steps, so that a caller can refuse the count. It is 0 if it is malformed.
size_t TakeEntityCount(BitReader& bits);
// Fills in `ids`, whose generations stay as they are if the group has none. Appends a cell for each
// to `cells`, unless all are 0. False if the list is malformed.
bool TakeEntityList(ShapeTag shape, BitReader& bits, std::span<state::Id> ids,
                    std::vector<Cell>& cells);

}  // namespace mirrorbus::wire
