// The built-in mutators that write shared maps. Their arguments are a builtin.MapWrite.
#pragma once

#include <string_view>

#include "lib/maps/maps.h"
#include "lib/writes/mutator_runner.h"

namespace mirrorbus::client {

inline constexpr std::string_view kMapSet = "mb.set";  // With no value, it removes.
inline constexpr std::string_view kMapSwap = "mb.swap";
inline constexpr std::string_view kMapIncrement = "mb.increment";
inline constexpr std::string_view kMapClear = "mb.clear";

absl::Status CheckMapCell(Cell cell);
absl::Status CheckAddend(const MapValue& value);

void AddMapMutators(MutatorRunner& runner, Maps& maps);

}  // namespace mirrorbus::client
