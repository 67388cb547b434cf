// A value that needs no schema: what a shared map holds, and what a mutator returns.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace mirrorbus {

// One JSON document. It is checked, and kept and compared as text.
struct JsonText {
  std::string text;
  friend bool operator==(const JsonText&, const JsonText&) = default;
};

// A string is UTF-8.
using MapValue = std::variant<bool, int64_t, double, std::string, std::vector<uint8_t>, JsonText>;

}  // namespace mirrorbus
