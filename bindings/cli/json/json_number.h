// Numbers between JSON text and binary, exactly. As in FlatBuffers' JSON, they may be in quotes.
#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"
#include "bindings/cli/json/json.h"

namespace mirrorbus::cli {

// "expected WHAT, not VALUE".
absl::Status Expected(std::string_view what, Json value);

// A whole number from `min` to `max`, in two's complement. 100.0 and 1e2 are whole.
absl::StatusOr<uint64_t> ReadInteger(Json value, int64_t min, uint64_t max);

// 0 if the object has no such member. An error names the member.
absl::StatusOr<uint64_t> UnsignedMember(Json object, std::string_view name,
                                        uint64_t max = UINT64_MAX);

// The nearest float or double. Also takes "nan", "inf" and "-inf". Overflow is an error.
absl::StatusOr<float> ReadFloat(Json value);
absl::StatusOr<double> ReadDouble(Json value);

// The shortest text that reads back as the same number.
template <class T>
void AppendNumber(T number, std::string& out) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(number)) {
      out += std::isnan(number) ? "\"nan\"" : number > 0 ? "\"inf\"" : "\"-inf\"";
      return;
    }
    // Many readers take "-0" for the integer 0.
    if (number == 0 && std::signbit(number)) {
      out += "-0.0";
      return;
    }
  }
  char text[32];
  out.append(text, std::to_chars(text, text + sizeof text, number).ptr);
}

}  // namespace mirrorbus::cli
