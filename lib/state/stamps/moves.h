// How far the numbers in a row move. A delta needs that to send only their low bits.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <type_traits>

#include "absl/container/inlined_vector.h"
#include "lib/state/table.h"

namespace mirrorbus::state {

// A number has moved by less than 2 to this power, summed over the commits in question. For a
// number of n bits, n - 1 stands for any distance.
using MoveBound = uint8_t;

// In a frame, this many entities share a bound for each of their numbers.
inline constexpr size_t kBlockEntities = 32;

struct NumberPlace {
  uint32_t offset = 0;  // In the row.
  uint32_t size = 0;
  MoveBound any_move() const { return 8 * size - 1; }
  MoveBound BoundOn(uint64_t distance) const {
    return std::min<MoveBound>(std::bit_width(distance), any_move());
  }
};
using NumberList = absl::InlinedVector<NumberPlace, 16>;

// False if the column has no numbers.
inline bool AppendNumbers(const Table& table, uint32_t column, NumberList& numbers) {
  const std::vector<uint8_t>& sizes = table.type()->columns[column].number_sizes;
  uint32_t offset = table.columns()[column].offset;
  for (const uint32_t size : sizes) {
    numbers.push_back({offset, size});
    offset += size;
  }
  return !sizes.empty();
}

// Empty unless each of the columns has numbers.
inline NumberList NumbersOf(const Table& table, std::span<const uint16_t> columns) {
  NumberList numbers;
  for (const uint16_t column : columns) {
    if (!AppendNumbers(table, column, numbers)) return {};
  }
  return numbers;
}

// Raises each number's bound to cover its moves between the rows and what they held before.
void RaiseToMoves(std::span<const NumberPlace> numbers, std::span<const uint8_t* const> rows,
                  const uint8_t* const* befores, std::span<MoveBound> bounds);

// A number of kSize bytes.
template <size_t kSize>
struct RowNumber {
  static constexpr uint32_t kBits = 8 * kSize;

  static uint64_t Load(const uint8_t* from) {
    if constexpr (kSize == 3) return detail::Load<uint16_t>(from) | uint32_t{from[2]} << 16;
    uint64_t value = 0;
    std::memcpy(&value, from, kSize);
    return value;
  }
  static void Save(uint8_t* to, uint64_t value) { std::memcpy(to, &value, kSize); }
  // `difference` counts modulo 2^kBits, so a move goes the short way round.
  static uint64_t Distance(uint64_t difference) {
    const int64_t move = SignExtend(difference, kBits);
    const uint64_t sign = move >> 63;  // A branch here would be mispredicted half the time.
    return (move ^ sign) - sign;
  }
  // Reads the low `bits` bits, 1 to 64, as a signed number.
  static int64_t SignExtend(uint64_t value, uint32_t bits) {
    return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
  }
};

// Calls visit(RowNumber<size>()).
template <class Visit>
void WithNumber(uint32_t size, Visit visit) {
  switch (size) {
    case 1:
      return visit(RowNumber<1>());
    case 2:
      return visit(RowNumber<2>());
    case 3:
      return visit(RowNumber<3>());
    case 4:
      return visit(RowNumber<4>());
    default:
      return visit(RowNumber<8>());
  }
}

}  // namespace mirrorbus::state
