#include "lib/state/stamps/moves.h"

namespace mirrorbus::state {
namespace {

// Numbers of 4 bytes that lie side by side, as a position's do, are measured four at a time.
constexpr size_t kSideBySide = 4;
using FourNumbers [[gnu::vector_size(16)]] = uint32_t;

size_t CountSideBySide(std::span<const NumberPlace> numbers) {
  size_t count = 0;
  while (count < std::min(numbers.size(), kSideBySide) && numbers[count].size == sizeof(uint32_t) &&
         numbers[count].offset == numbers[0].offset + count * sizeof(uint32_t)) {
    ++count;
  }
  return count;
}

// The bits of all the distances of the four numbers that end at `end`. A row's header comes before
// its fields, so those are always within the row.
FourNumbers FourDistances(size_t end, std::span<const uint8_t* const> rows,
                          const uint8_t* const* befores) {
  const size_t offset = end - sizeof(FourNumbers);
  FourNumbers distances{};
  for (const uint8_t* row : rows) {
    const FourNumbers moves =
        Load<FourNumbers>(row + offset) - Load<FourNumbers>(*befores++ + offset);
    const FourNumbers signs = -(moves >> 31);
    distances |= (moves ^ signs) - signs;
  }
  return distances;
}

}  // namespace

void RaiseToMoves(std::span<const NumberPlace> numbers, std::span<const uint8_t* const> rows,
                  const uint8_t* const* befores, std::span<MoveBound> bounds) {
  size_t next = 0;
  const auto raise = [&](uint64_t distances) {
    bounds[next] = std::max(bounds[next], numbers[next].BoundOn(distances));
    ++next;
  };
  while (next < numbers.size()) {
    const NumberPlace place = numbers[next];
    if (const size_t count = CountSideBySide(numbers.subspan(next)); count != 0) {
      const FourNumbers four = FourDistances(place.offset + count * place.size, rows, befores);
      for (size_t i = kSideBySide - count; i < kSideBySide; ++i) raise(four[i]);
      continue;
    }
    WithNumber(place.size, [&]<class Number>(Number) {
      uint64_t distances = 0;
      for (size_t i = 0; i < rows.size(); ++i) {
        distances |= Number::Distance(Number::Load(rows[i] + place.offset) -
                                      Number::Load(befores[i] + place.offset));
      }
      raise(distances);
    });
  }
}

}  // namespace mirrorbus::state
