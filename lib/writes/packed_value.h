// A MapValue as it travels: its index in the variant, in one byte, and then its contents.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "mirrorbus/detail/row.h"
#include "mirrorbus/map_value.h"

namespace mirrorbus::client {

// Replaces what `out` holds.
void PackValue(const MapValue& value, std::vector<uint8_t>& out);
// Nothing if the bytes are not a value. It does not check text.
std::optional<MapValue> UnpackValue(detail::Bytes packed);
// Strings must be UTF-8, and JSON must be JSON.
absl::Status CheckMapValue(const MapValue& value);
// The size of the value's contents, without the byte that gives its kind.
size_t SizeOfValue(const MapValue& value);
// Doubles compare as bits.
bool SameValue(const std::optional<MapValue>& a, const std::optional<MapValue>& b);

}  // namespace mirrorbus::client
