// The values of shared maps as JSON.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "mirrorbus/map_value.h"

namespace mirrorbus::cli {

// A number is an integer unless it has a point or an exponent, and {"$bytes":[...]} is bytes. What
// no other kind holds exactly stays JSON text.
absl::StatusOr<MapValue> ReadMapValue(std::string_view text);
// On one line, in a form that reads back as the same kind.
void WriteMapValue(const MapValue& value, std::string& out);

}  // namespace mirrorbus::cli
